"""The same conversation in each library. Every one reads each event of its stream."""

QUESTION = "Tell me what you make of the weather today, in a few words."
WORD = "word "
SMALL, SMALL_DELTAS = "Answer at once.", 20  # The shop does, whatever the model.


def past(turns):
    turn = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": WORD * 20}]
    return [dict(message) for _ in range(turns) for message in turn]
