"""A render loop that loses its time to a queue, and whose drafts do not converge.

The model is a script: told that a title is hard to read, it changes the font size, though the
trouble is the colour. The queue, the frames and the checks are real.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import afterlog

WIDTH = 320
TITLE = "Night Shift"
DRAFTS = [{"size": size, "grey": 170} for size in (64, 40, 44, 36, 42)]


def design(number: int) -> dict[str, int]:
    with afterlog.span("chat", kind="model", model="scripted"):
        return DRAFTS[number]


def draw(draft: dict[str, int]) -> str:
    fill = "#" + f"{draft['grey']:02x}" * 3
    text = f'<text y="100" font-size="{draft["size"]}" fill="{fill}">{TITLE}</text>'
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="180">{text}</svg>'


def render(farm: ThreadPoolExecutor, draft: dict[str, int]) -> str:
    """Render a draft on a farm with one worker, where another job is always queued first."""
    slot_is_free = Event()
    farm.submit(time.sleep, 0.3)
    farm.submit(slot_is_free.set)
    with afterlog.wait("render slot"):
        slot_is_free.wait()
    with afterlog.span("render", kind="tool", **draft):
        return farm.submit(draw, draft).result()


def review(draft: dict[str, int]) -> list[str]:
    """Return the rules that a draft breaks. Contrast is the WCAG ratio against white."""
    luminance = ((draft["grey"] / 255 + 0.055) / 1.055) ** 2.4
    broken = {
        "title-overflows": len(TITLE) * draft["size"] * 0.6 > WIDTH,
        "low-contrast": 1.05 / (luminance + 0.05) < 4.5,
    }
    return [rule for rule, fires in broken.items() if fires]


if __name__ == "__main__":
    with ThreadPoolExecutor(1) as farm, afterlog.span("title card", kind="agent"):
        for number in range(len(DRAFTS)):
            with afterlog.attempt("draft", limit=len(DRAFTS)) as attempt:
                draft = design(number)
                attempt.artifact("frame.svg", render(farm, draft))
                attempt.findings(findings := review(draft))
            if not findings:
                break
    print(f"Stopped after {number + 1} drafts.")
