"""An assistant's memory: exchanges are distilled, and the next prompt recalls what bears on it.

    python examples/remember.py                       # with deltas that are written out below
    OPENAI_BASE_URL=http://localhost:8080/v1 python examples/remember.py MODEL

The second needs the extra `distill`. To keep the memory in a store, see `beliefwax distill`.
"""

import sys

from beliefwax.embedded import Models
from beliefwax.producer import NotDistilled, distill

AGENT = "assistant"
TURNS = [
    (
        "Our boiler is in the cellar, and is losing pressure. Never book a visit on a Friday.",
        "Noted. I will find out when it was last serviced.",
        {
            "entity": "boiler",
            "additions": {
                "attributes": {"location": "cellar"},
                "beliefs": [{"statement": "It is losing pressure", "conviction": 0.95}],
                "openLoops": [{"description": "Find the date of its last service"}],
                "constraints": [{"description": "Never book a visit on a Friday", "type": "hard"}],
            },
        },
    ),
    (
        "The cat is on a kidney diet.",
        "I will order only renal food.",
        {"entity": "cat", "additions": {"attributes": {"diet": "renal"}}},
    ),
    (
        "I found the boiler's papers. It was serviced on 2025-11-03.",
        "Thank you, that settles it.",
        {
            "entity": "boiler",
            "additions": {"attributes": {"last_service": "2025-11-03"}},
            "deductions": {"loopIds": ["Find the date of its last service"]},
        },
    ),
]


def main(model: str | None) -> None:
    memory = Models()
    for number, (prompt, response, written) in enumerate(TURNS):
        own = {"id": number, "agent": AGENT}
        if model is None:
            memory.apply("deltas", own | {"deltas": [written], "sessionAction": response})
            continue
        exchange = own | {"prompt": prompt, "response": response}
        try:
            memory.apply("deltas", distill(exchange, memory.query("memories"), model=model))
        except NotDistilled as failure:
            print(f"exchange {number}: {failure}", file=sys.stderr)

    question = "Can someone look at the boiler this week?"
    recalled = memory.query("recall", agent=AGENT, text=question, budget=600)["text"].item()
    print(f"What you remember:\n{recalled}\nThe user asks: {question}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else None)
