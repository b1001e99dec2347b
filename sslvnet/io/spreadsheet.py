"""Keep users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def as_spreadsheet_text(text: str) -> str:
    return re.sub(FORMULA_START, r"'\1", text)
