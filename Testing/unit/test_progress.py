import pytest

import steadyct

STEPS = [
    "stabilize",
    "segment",
    "harmonize",
    "detect_emphysema",
    "analyze",
    "analyze_noise",
    "simulate",
]


@pytest.mark.parametrize("step", STEPS)
def test_progress_rises_to_one(a_chest, step):
    fractions = []
    getattr(steadyct, step)(
        a_chest.image[:, :, 20:30],
        progress=steadyct.Progress(lambda done, _: fractions.append(round(done, 9))),
    )
    assert fractions == sorted(fractions)
    assert fractions[-1] > 0.94


@pytest.mark.parametrize("step", STEPS)
def test_cancelling_stops_the_run_where_it_is(a_chest, step):
    fractions = []

    def cancel_early(done, _step):
        fractions.append(done)
        if done > 0.2:
            progress.cancel()

    progress = steadyct.Progress(cancel_early)
    with pytest.raises(steadyct.Cancelled):
        getattr(steadyct, step)(a_chest.image, progress=progress)
    assert fractions[-1] < 0.35
