"""Whether a picture is a readable colour fundus photograph. See `model/gate_rules.py`."""

from sslvnet.imaging.quality import Measures, judge
from sslvnet.imaging.rules import CLEAR, GREY, MISLEADING, UNREADABLE
from sslvnet.model.gate_rules import BLACK, BURNT, DOUBTFUL, EXPLAINED_BY_CATARACT

NOT_FUNDUS = "not_fundus"


def gate(
    measures: Measures, strangeness: float, cataract: bool, judged: tuple[float, str] | None = None
) -> tuple[float, str | None]:
    """The quality score and, if the picture is ungradable, why.

    `strangeness` is the features' novelty over the bundle's limit. `judged` is what `judge`
    says, from a caller that has judged a whole batch at once.
    """
    score, fault = judged or judge(measures)
    if fault in MISLEADING:
        return 0.0, fault
    grey = measures.colour < GREY and measures.brightness > BLACK and measures.glare < BURNT
    if strangeness > 1 or grey:
        # A black or burnt-out frame is strange too, but calls for another photograph.
        exposure = measures.brightness <= BLACK or (
            measures.colour >= GREY and measures.glare > BURNT
        )
        return 0.0, fault if exposure and score < UNREADABLE else NOT_FUNDUS
    if strangeness > DOUBTFUL:
        score = min(score, UNREADABLE + (CLEAR - UNREADABLE) * (1 - strangeness) / (1 - DOUBTFUL))
    # A cataract blurs and greys the view. Another photograph would not help; a referral does.
    explained = cataract and fault in EXPLAINED_BY_CATARACT
    return score, fault if score < UNREADABLE and not explained else None
