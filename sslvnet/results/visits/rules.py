"""What a programme may set: how many fields an eye needs, and which findings come first."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sslvnet.errors import UserError

GRADES = {grade: f"dr_grade_{grade}" for grade in (1, 2, 3, 4)}
URGENT = ("dr_grade_4", "dr_grade_3", "amd", "glaucoma")
ROUTINE = ("dr_grade_2", "other", "hypertension", "cataract", "dr_grade_1", "myopia")
_RETINOPATHY = "diabetic_retinopathy"


@dataclass(frozen=True)
class Rules:
    fields: int | None
    order: tuple[str, ...]
    """Findings, gravest first. Any other ranks after them."""
    urgent: int
    """How many of those are urgent."""

    @staticmethod
    def of(
        fields: int | None = None, urgent: str | None = None, routine: str | None = None
    ) -> "Rules":
        """From the flags. A finding that they leave out keeps its usual order, as routine."""
        later = _names(routine)
        first = _names(urgent) or [name for name in URGENT if name not in later]
        order = tuple(dict.fromkeys((*first, *later, *URGENT, *ROUTINE)))
        return Rules(fields or None, order, len(set(first)))

    def check(self, diseases: Collection[str]) -> None:
        choices = dict.fromkeys((*URGENT, *ROUTINE, *(d for d in diseases if d != _RETINOPATHY)))
        for name in self.order:
            if name not in choices:
                raise UserError(f"'{name}' is no finding. Choose from {', '.join(choices)}.")

    def threat(self, labels: Iterable[str], dr_grade: int | None) -> int:
        """Higher is graver. Retinopathy that has no grade counts as referable."""
        grade = GRADES[2 if dr_grade is None else max(dr_grade, 1)]
        names = {grade if label == _RETINOPATHY else label for label in labels}
        names |= {grade} if (dr_grade or 0) >= 2 else set()
        return next((len(self.order) - n for n, name in enumerate(self.order) if name in names), 0)

    def is_urgent(self, threat: int) -> bool:
        return threat > len(self.order) - self.urgent


def _names(text: str | None) -> list[str]:
    names = (text or "").lower().replace(",", " ").split()
    by_grade = list(reversed(GRADES.values()))
    return [each for name in names for each in (by_grade if name == _RETINOPATHY else [name])]
