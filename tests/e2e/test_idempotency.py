"""Retrying a run with an Idempotency-Key."""

import secrets

import pytest

from harness import PendingRun, in_parallel, unique_sleep, wait_for

RANDOM = "import os; print(os.urandom(8).hex())"


@pytest.fixture
def key():
    return secrets.token_hex(8)


def send(daemon, key, code=RANDOM, headers=None, **fields):
    request = {"template": "python", "code": code, **fields}
    return PendingRun(daemon, request, {"Idempotency-Key": key} | (headers or {}))


def hold(daemon, key):
    """Returns the code, and the request and the process of a run that waits for that process."""
    marker = unique_sleep()
    code = f"import os; os.system('sleep {marker} 2>&-'); print('done')"
    return code, send(daemon, key, code), wait_for(lambda: daemon.find_sleep(marker), "the run to start")


def test_repeat_gets_the_same_reply(daemon, key):
    first, again = send(daemon, key).reply(), send(daemon, key).reply()
    assert again.body == first.body and again.headers["Idempotent-Replayed"] == "true"
    streamed = send(daemon, key, headers={"Accept": "text/event-stream"})
    assert streamed.response.headers["Idempotent-Replayed"] == "true" and streamed.collect() == first.result()
    assert send(daemon, key + "2").reply().result()["stdout"] != first.result()["stdout"]


def test_requests_at_once_make_one_run(daemon, key):
    replies = [each.json() for each in in_parallel(lambda _: send(daemon, key).reply(), range(16), 16)]
    assert len({each.get("id") or each["run_id"] for each in replies}) == 1


def test_key_with_another_body_is_refused(daemon, key):
    id = send(daemon, key).reply().result()["id"]
    send(daemon, key, "print(2)").reply().assert_refusal(422, "key_reused", id)
    send(daemon, "k" * 256).reply().assert_refusal(400, "invalid_field", "Idempotency-Key")


def test_run_outlives_its_client_so_that_a_retry_gets_the_result(daemon, key):
    code, pending, process = hold(daemon, key)
    pending.close()
    running = send(daemon, key, code).reply()
    running.assert_refusal(409, "already_run")
    assert running.json()["run_status"] == "running" and running.headers["Retry-After"] == "1"
    process.send(9)
    result = wait_for(lambda: (reply := send(daemon, key, code).reply()).status == 200 and reply.json(), "its end")
    assert (result["id"], result["stdout"]) == (running.json()["run_id"], "done\n")


def test_key_is_free_again_if_no_code_ran(daemon, key):
    clashing = [{"path": "a", "content": ""}, {"path": "a/b", "content": ""}]
    send(daemon, key, files=clashing).reply().assert_refusal(400, "files_rejected")
    assert send(daemon, key).reply().result()["status"] == "ok"


def test_run_whose_reply_has_left_the_cache_is_named_and_not_run_again(start_daemon, key):
    daemon = start_daemon("[templates.python]\noutput_bytes = 20_000_000")
    id = send(daemon, key).reply().result()["id"]
    for other in "abcd":
        send(daemon, other, "print('x' * 17_000_000)").reply().result()
    reply = send(daemon, key).reply()
    reply.assert_refusal(409, "already_run", id)
    assert (reply.json()["run_id"], reply.json()["run_status"]) == (id, "ok")


def test_keys_survive_a_crash(start_daemon):
    daemon = start_daemon()
    send(daemon, "ended", "exit(1)").reply().result()
    code, pending, _ = hold(daemon, "cut off")
    daemon.kill()
    pending.close()
    again = start_daemon()
    assert send(again, "ended", "exit(1)").reply().json()["run_status"] == "error"
    assert send(again, "cut off", code).reply().json()["run_status"] == "sandbox_lost"


def test_drain_that_is_cut_short_ends_a_keyed_run(start_daemon, key):
    daemon = start_daemon("[server]\ndrain_s = 0.2")
    _, pending, _ = hold(daemon, key)
    daemon.stop()
    assert pending.reply().result()["status"] == "cancelled"
