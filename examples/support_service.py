"""A support agent behind FastAPI, with a thread pool, a worker process and two prompts.

`python support_service.py` asks it 60 questions, and `uvicorn support_service:app` serves it. Each
request is one run. The model is a script, which cites its source if the prompt tells it to.
"""

import asyncio
import multiprocessing
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from multiprocessing.synchronize import Event

from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse

import afterlog
from afterlog.integrations.asgi import AfterlogMiddleware

PROMPTS = {
    "v1": "Answer the customer's question.",
    "v2": "Answer the customer's question from the pages below, and cite the page that you used.",
}
PAGES = {
    "refund": "Refunds take five days.",
    "delivery": "Delivery is free over $50.",
    "invoice": "Invoices are under Account.",
}


@afterlog.traced(kind="tool")
def search(query: str) -> str | None:
    return next((page for page in PAGES if page in query), None)


def model(prompt: str, question: str, page: str | None) -> Iterator[str]:
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": question}]
    with afterlog.span("chat", kind="model", model="gpt-5-mini", input=messages) as call:
        answer = PAGES[page] if page else "I do not know."
        if page and "cite" in prompt:
            answer += f" [{page}]"
        for word in answer.split():
            yield word + " "
        call.set(output=answer)
        call.usage(input=20 * len(prompt + question), output=len(answer))


def grade_answers(jobs: multiprocessing.Queue, ready: Event) -> None:
    """The worker process."""
    ready.set()
    for traceparent, answer in iter(jobs.get, None):
        with afterlog.resume(traceparent), afterlog.span("grade") as span:
            afterlog.score(span.run, "cited", "[" in answer)


@asynccontextmanager
async def lifespan(app: FastAPI):
    processes = multiprocessing.get_context("spawn")
    app.state.jobs, ready = processes.Queue(), processes.Event()
    worker = processes.Process(target=grade_answers, args=[app.state.jobs, ready])
    worker.start()
    ready.wait(60)
    yield
    app.state.jobs.put(None)
    worker.join()


afterlog.instrument("threads")
pool = ThreadPoolExecutor(4)
app = FastAPI(lifespan=lifespan)
app.add_middleware(AfterlogMiddleware, exclude=["/feedback"])


@app.post("/ask")
async def ask(user: str, question: str, tasks: BackgroundTasks) -> StreamingResponse:
    version = "v2" if zlib.crc32(user.encode()) % 2 else "v1"
    afterlog.labels(user=user, prompt=version)
    page = await asyncio.get_running_loop().run_in_executor(pool, search, question)
    words = []

    def stream() -> Iterator[str]:
        for word in model(PROMPTS[version], question, page):
            words.append(word)
            yield word

    tasks.add_task(lambda: app.state.jobs.put((afterlog.traceparent(), "".join(words))))
    return StreamingResponse(stream(), headers={"x-run": afterlog.current().run})


@app.post("/feedback")
def feedback(run: str, helpful: bool) -> None:
    afterlog.score(run, "helpful", helpful)


if __name__ == "__main__":
    from fastapi.testclient import TestClient

    topics = ["warranty", *PAGES]
    with TestClient(app) as client:
        for n in range(60):
            question = f"What about my {topics[n % 4]}?"
            reply = client.post("/ask", params={"user": f"u{n // 4}", "question": question})
            helpful = "do not know" not in reply.text
            client.post("/feedback", params={"run": reply.headers["x-run"], "helpful": helpful})
