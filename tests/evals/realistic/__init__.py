"""Five tasks that span several files, and take ten steps or more at one call a step."""

from tests.evals.realistic import due_dates, exporter, invoices, migration, split

TASKS = [due_dates.TASK, invoices.TASK, split.TASK, migration.TASK, exporter.TASK]
