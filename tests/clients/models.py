"""The official model SDKs, with a run's token as their key. Usage: models.py URL TOKEN"""

import json
import sys

import anthropic
import openai

url, token = sys.argv[1:]
REQUEST = {"model": "small", "max_tokens": 100, "messages": [{"role": "user", "content": "hi"}]}


def refusal(create):
    try:
        create(**{**REQUEST, "max_tokens": 10_000})
    except (anthropic.APIStatusError, openai.APIStatusError) as error:
        return f"{error.status_code} {error.body.get('error', error.body)['message']}"
    return "not refused"


messages = anthropic.Anthropic(base_url=url, api_key=token).messages
with messages.stream(**REQUEST) as stream:
    from_anthropic = ["".join(stream.text_stream), stream.get_final_message().usage.output_tokens]

completions = openai.OpenAI(base_url=f"{url}/v1", api_key=token).chat.completions
text = "".join(chunk.choices[0].delta.content or "" for chunk in completions.create(**REQUEST, stream=True))
*_, last = completions.create(**REQUEST, stream=True, stream_options={"include_usage": True})
from_openai = [text, last.usage.completion_tokens, refusal(completions.create)]

print(json.dumps({"anthropic": [*from_anthropic, refusal(messages.create)], "openai": from_openai}))
