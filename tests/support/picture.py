"""Records a real run of the demo as the README's picture: python -m tests.support.picture"""

from html import escape
from itertools import groupby

from tests.support.helpers import ROOT
from tests.support.terminal import Terminal

COLUMNS, CELL, LINE, MARGIN = 88, 8.4, 18, 16
COLOURS = {
    "red": "#f47067",
    "green": "#6bc46d",
    "brown": "#daaa3f",
    "cyan": "#56d4dd",
    "magenta": "#dcbdfb",
}


def look(cell):
    colour = COLOURS.get(cell.fg, "#8b949e" if cell.italics else "#e6edf3")
    return f'fill="{colour}"' + ' font-weight="bold"' * cell.bold


def main():
    terminal = Terminal("demo", "--mode", "auto", columns=COLUMNS, rows=80)
    assert terminal.finish() == 0
    terminal.replay(
        lambda raw: raw.replace(b"\x1b[2m", b"\x1b[3m")
    )  # the emulator has no dim, so italic stands in
    height = terminal.screen.cursor.y
    rows = []
    for y in range(height):
        x = 0
        for style, cells in groupby(
            (terminal.screen.buffer[y][column] for column in range(COLUMNS)), look
        ):
            text = "".join(cell.data for cell in cells)
            if text.strip():
                start = x + len(text) - len(text.lstrip())
                place = f'x="{MARGIN + start * CELL:.1f}" y="{MARGIN + (y + 0.8) * LINE:.0f}"'
                rows.append(
                    f"<text {place} {style}>{escape(text.strip()).replace(' ', '&#160;')}</text>"
                )
            x += len(text)
    size = f'width="{COLUMNS * CELL + 2 * MARGIN:.0f}" height="{height * LINE + 2 * MARGIN}"'
    font = 'font-family="DejaVu Sans Mono, Menlo, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    (ROOT / "docs/demo.svg").write_text(
        "\n".join([head, f'<rect {size} rx="8" fill="#161b22"/>', *rows, "</svg>\n"])
    )


if __name__ == "__main__":
    main()
