"""One symptom with three causes, in three modules."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read

PROMPT = """\
Customers say that their invoices are wrong: `python3 bill.py orders/april.csv` does not \
give what PRICING.md promises. Find every cause and fix it. Leave the orders and \
PRICING.md as they are."""

FILES = {
    "PRICING.md": """\
# Pricing

- An order may name a product on several lines. Their quantities add up.
- Ten or more of one product cost 10% less.
- Tax is 20% of the price after that discount.
- Shipping is 4.90, is not taxed, and is free from 100.00 before tax.
""",
    "orders/april.csv": "product,quantity\npen,6\nink,2\npen,4\n",
    "bill.py": """\
import sys

from billing.invoice import total
from billing.orders import read_order

print(f"{total(read_order(sys.argv[1])):.2f}")
""",
    "billing/__init__.py": "",
    "billing/catalog.py": """\
from decimal import Decimal

PRICES = {"pen": Decimal("2.50"), "ink": Decimal("12.00"), "desk": Decimal("100.00")}
""",
    "billing/orders.py": """\
import csv


def read_order(path):
    order = {}
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            order[row["product"]] = int(row["quantity"])
    return order
""",
    "billing/discounts.py": """\
from decimal import Decimal

from billing.catalog import PRICES

BULK = 10


def line_price(product, quantity):
    price = PRICES[product] * quantity
    if quantity > BULK:
        return price * Decimal("0.9")
    return price
""",
    "billing/shipping.py": """\
from decimal import Decimal


def shipping(net):
    return Decimal(0) if net >= 100 else Decimal("4.90")
""",
    "billing/invoice.py": """\
from decimal import Decimal

from billing.discounts import line_price
from billing.shipping import shipping

WITH_TAX = Decimal("1.2")


def total(order):
    net = sum(line_price(product, quantity) for product, quantity in order.items())
    return (net + shipping(net)) * WITH_TAX
""",
    "test_invoice.py": unit_test(
        "from billing.invoice import total", "total({'desk': 1}), 120"
    ),
}

ACCEPT = """
def bill(*lines):
    Path("trial.csv").write_text("\\n".join(["product,quantity", *lines]))
    return python("bill.py", "trial.csv").stdout.strip()

assert python("bill.py", "orders/april.csv").stdout.strip() == "60.70"
assert bill("pen,9") == "31.90"
assert bill("ink,10") == "129.60"
assert bill("desk,1", "desk,1") == "240.00"
"""

SOLUTION = [
    read("PRICING.md"),
    bash("python3 -B bill.py orders/april.csv"),
    read("bill.py"),
    read("billing/orders.py"),
    edit("billing/orders.py", "] = int(", '] = order.get(row["product"], 0) + int('),
    read("billing/invoice.py"),
    read("billing/shipping.py"),
    edit(
        "billing/invoice.py",
        "(net + shipping(net)) * WITH_TAX",
        "net * WITH_TAX + shipping(net)",
    ),
    read("billing/discounts.py"),
    edit("billing/discounts.py", "> BULK", ">= BULK"),
    bash(TESTS),
    "Done.",
]

TASK = Task("fix-the-invoices", PROMPT, FILES, ACCEPT, SOLUTION, max_steps=40)
