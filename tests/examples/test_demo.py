import re

import trio


async def test_the_demo_shows_each_thing_that_it_announces_and_leaves_no_file(example, tmp_path):
    printed = (await trio.run_process(example("demo.py"), capture_stdout=True)).stdout.decode()
    preface, *scenes = re.split(r"(?m)^\d\. .*$", printed)
    streams, call, cancel, job, note, failure, restart = (" ".join(s.split()) for s in scenes)

    assert "scripted" in preface
    words = streams.split()
    firsts, lasts = ["Tea", "Sow", "The"], ["boil.", "frost.", "sharp."]
    assert max(map(words.index, firsts)) < min(map(words.index, lasts))
    assert "ann gets Rain in Oslo, 9 degrees. ann completed" in call
    assert "ann cancelled Once upon a time" in cancel
    assert re.search(r"bob completed .* bob wakes job .* The bread is done\. bob completed", job)
    assert "eve wakes note from bob: There is fresh bread." in note
    assert "eve completed On my way." in note
    assert re.search(r"eve failed .*503.* eve completed I read: .*The parcel has come", failure)
    assert "Result Rain in Oslo" in restart
    assert "Step Once upon a time" in restart
    assert not list(tmp_path.iterdir())
