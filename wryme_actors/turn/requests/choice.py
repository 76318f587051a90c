"""The dial `tool_choice`, which makes the model call a tool before it may answer.

It binds for one call of a tool that runs here, or else the model could never answer. For external
tools it binds for as long as the dial is set, since whoever gives their results can change it.
"""

from collections.abc import Sequence

from msgspec import structs

from wryme_actors.config.station import REQUIRED
from wryme_actors.history.entries import INBOX, Call, Entry, Step
from wryme_actors.tools.toolbox import meant_name
from wryme_actors.turn.requests.question import Question
from wryme_actors.wire.decoder import Answer


def owed(choice: str, question: Question, so_far: Sequence[Entry]) -> list[str]:
    """The tools of which the model must now call one."""
    declared = [tool["name"] for tool in question.tools if tool["name"] != INBOX]
    external = [name for name in declared if name in question.external]
    wanted = (external or declared) if choice == REQUIRED else [choice]
    called = {call.name for step in so_far if isinstance(step, Step) for call in step.calls}
    return [] if called & ({*wanted} - {*external}) else wanted


def can_demand(wanted: Sequence[str], question: Question) -> bool:
    return not question.final and any(tool["name"] in wanted for tool in question.tools)


def is_ignored(wanted: Sequence[str], answer: Answer) -> bool:
    calls = [part for part in answer.parts if isinstance(part, Call)]
    if not wanted or answer.paused or answer.cut_short:
        return False
    return not calls or any(meant_name(call.name, wanted) not in wanted for call in calls)


def with_only(wanted: Sequence[str], question: Question) -> Question:
    return structs.replace(question, tools=[one for one in question.tools if one["name"] in wanted])


def in_words(wanted: Sequence[str], question: Question) -> Question:
    """The same demand, for a shop that does not enforce it."""
    demand = f"Do not answer in words. You must now call one of these tools: {', '.join(wanted)}."
    return structs.replace(
        with_only(wanted, question),
        system=lambda pages: f"{question.system(pages)}\n\n{demand}".lstrip(),
    )
