from importing.more_transcripts import busy_copilot, busy_opencode, busy_pi, busy_qwen


def test_both_engines_give_the_same_totals(store, team, url):
    for busy in (busy_opencode, busy_copilot, busy_pi, busy_qwen):
        busy().save()
    store.import_files()
    store.push(url)

    def totals(source):
        runs = source.runs(since="2020-01-01")
        return {run.agent: (run.model_calls, run.tokens, run.cost_usd) for run in runs}

    assert totals(team) == totals(store)
    assert totals(team)["copilot-cli"][0] == 5
