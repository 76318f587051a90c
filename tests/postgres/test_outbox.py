"""What a commit tells the other nodes."""

from wryme_actors import Notice
from wryme_actors.store.engine.signals import Announced, Changed
from wryme_actors.store.postgres import outbox


def test_the_signals_of_a_commit_go_as_one_text_which_needs_no_array_escaping():
    quoted = '"\\\n' * 3
    sent = [Announced(1, Notice("a", 1, quoted)), Changed(1), Announced(2, Notice("b", 1, quoted))]
    wins, text = outbox.parts(sent)
    rows = [(1, 1, line) for line in text.split("\n")]
    assert (wins, outbox.Inbox(writer=0, cursor=0).merge(rows, [])) == ([1, 2], sent)
