"""All that we send or script beyond a spec on purpose, each with its reason.

Anything else fails the checks, unless a fixture or a test marks it `beyond_spec`.
"""

# Keys of Chat Completions messages and deltas, which no spec names.
CHAT_KEYS = {
    "reasoning_content": "llama-server and DeepSeek stream reasoning in it, and want it back",
    "reasoning": "ollama's name for reasoning_content",
    "reasoning_details": "OpenRouter's signed reasoning, which must go back whole",
    "extra_content": "Gemini's thought signature, which must go back with its call",
}

# Efforts that OpenAI's spec has and Open Responses lacks.
EFFORTS = {
    "minimal": "a station's patience `swift`",
    "max": "a station's patience `max`",
}

# Items that neither spec has, outside OpenAI's beta. They go back only to the shop that made them.
ITEMS = {
    "multi_agent_call": "a shop's call to one of its own agents",
    "multi_agent_call_output": "that agent's result",
    "agent_message": "what one of the shop's agents told another",
}

# Fields of a Messages request or error that Anthropic's SDK does not name.
MESSAGES_KEYS = {
    "temperature": "a station's boldness, which API version 2023-06-01 and local servers take",
    "code": "a scripted `Fail`'s code, which only OpenAI's errors have a place for",
}
