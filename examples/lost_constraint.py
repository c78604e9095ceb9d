"""An answer that omits a constraint, because the brief for the retry left it out.

The model is a script that obeys exactly what its brief says, and no more.
"""

import afterlog

TASK = "Plan a lunch menu."
CONSTRAINTS = ["One guest is allergic to peanuts."]
DISHES = ["tomato soup", "satay skewers", "mushroom risotto", "lemon tart"]


def model(brief: str) -> str:
    with afterlog.span("chat", kind="model", model="scripted"):
        dishes = DISHES
        if "peanuts" in brief:
            dishes = [dish for dish in dishes if "satay" not in dish]
        courses = 3 if "three courses" in brief else 2
        return "\n".join(dishes[:courses]) + "\n"


def review(answer: str) -> list[dict[str, str]]:
    if len(answer.splitlines()) < 3:
        return [{"rule": "too-short", "message": "Serve three courses."}]
    return []


if __name__ == "__main__":
    with afterlog.span("lunch menu", kind="agent"):
        lines = [TASK, *CONSTRAINTS]
        for _ in range(3):
            with afterlog.attempt("menu", limit=3) as attempt:
                brief = "\n".join(lines) + "\n"
                attempt.artifact("brief.md", brief)
                answer = model(brief)
                attempt.artifact("answer.md", answer)
                findings = review(answer)
                attempt.findings(findings)
            if not findings:
                break
            lines = [TASK, *(finding["message"] for finding in findings)]
    print(answer, end="")
