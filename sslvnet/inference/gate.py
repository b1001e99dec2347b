"""Whether a picture is a readable colour fundus photograph."""

from sslvnet.imaging.quality import CLEAR, GREY, UNREADABLE, Measures, judge

NOT_FUNDUS = "not_fundus"
_DOUBTFUL = 0.85
_BLACK = 12


def gate(measures: Measures, strangeness: float, cataract: bool) -> tuple[float, str | None]:
    """The quality score and, if the picture is ungradable, why.

    `strangeness` is the features' novelty over the bundle's limit.
    """
    score, fault = judge(measures)
    grey = measures.colour < GREY and measures.brightness > _BLACK and measures.glare < 0.9
    if strangeness > 1 or grey:
        # A black or burnt-out frame is strange too, but calls for another photograph.
        exposure = measures.brightness <= _BLACK or (
            measures.colour >= GREY and measures.glare > 0.9
        )
        return 0.0, fault if exposure and score < UNREADABLE else NOT_FUNDUS
    if strangeness > _DOUBTFUL:
        score = min(score, UNREADABLE + (CLEAR - UNREADABLE) * (1 - strangeness) / (1 - _DOUBTFUL))
    # A cataract blurs and greys the view. Another photograph would not help; a referral does.
    explained = cataract and fault in ("blurred", "washed_out")
    return score, fault if score < UNREADABLE and not explained else None
