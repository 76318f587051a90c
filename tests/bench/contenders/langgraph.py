"""LangGraph: a graph of one node, checkpointed in memory once a turn. It stores nothing."""

import contextlib

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.bench.contenders import past
from tests.bench.contenders.on_asyncio import CLIENT, gather, run

__all__ = ["gather", "opened", "run"]


@contextlib.asynccontextmanager
async def opened(url, protocol, model, store):
    chat = ChatOpenAI(
        model=model, base_url=url, use_responses_api=protocol == "responses", **CLIENT
    )

    async def answer(state):
        return {"messages": [await chat.ainvoke(state["messages"])]}

    plan = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    graph = plan.compile(checkpointer=InMemorySaver())

    async def window(name, turns):
        config = {"configurable": {"thread_id": name}}
        if turns:
            await graph.aupdate_state(config, {"messages": past(turns)}, as_node="answer")

        async def ask(text):
            chunks = graph.astream(
                {"messages": [("user", text)]}, config, stream_mode="messages", durability="exit"
            )
            return "".join([chunk.text async for chunk, _ in chunks])

        return ask

    yield window
