"""Whatever changes a plan or a report is read as it was meant, or is refused."""

import json

import pytest

from harness import cli, config_with, environment, serving, table

pytestmark = pytest.mark.xdist_group("money-inputs")

ONE_DAY = "".join(f"2026-03-02T{minute // 60:02}:{minute % 60:02}:00Z,60\n" for minute in range(0, 1440, 5))
MONTH_HEADER = "ChargePeriodStart,ChargePeriodEnd,BilledCost,BillingCurrency\n"


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    """Runs commands on a ledger in which the tenant acme spent $310 with E2B in January 2026."""
    env = environment(SANDFLEET_DATA_DIR=str(tmp_path_factory.mktemp("books")))

    def run(*arguments, text=""):
        return cli(*arguments, env=env, stdin=text.encode())

    assert run("keys", "create", "acme").returncode == 0
    for day, usd in (("2026-01-05", "300"), ("2026-01-31", "10")):
        done = run("adjust", "--usd", usd, "--date", day, "--backend=e2b", "--tenant=acme", "--reason=use")
        assert done.returncode == 0, done.stderr
    return run


def json_of(done, exit_code=0):
    assert done.returncode == exit_code, done.stderr
    return json.loads(done.stdout)


def test_trace_of_hourly_counts_stands_for_all_their_runs(books):
    counts = "timestamp,count,duration_s\n" + "".join(f"2026-03-02T{hour:02}:00Z,1000,60\n" for hour in range(24))
    assert json_of(books("plan", "--trace=-", "--json", text=counts))["runs_per_day"] == pytest.approx(24_000)


@table("text, note", {
    "a measure of use": ("arrival_s,duration_s,peak_ram_gb\n0,1,8\n", b'give --memory-column "peak_ram_gb"'),
    "rounded times": ("arrival_s,duration_s\n0,1\n0,1\n60,1\n", b"every time is a whole minute"),
})
def test_what_is_left_out_or_assumed_is_mentioned(books, text, note):
    done = books("plan", "--trace=-", "--json", text=text)
    assert done.returncode == 0 and note in done.stderr


def test_config_may_refer_to_a_built_template(tmp_path):
    env = environment(SANDFLEET_DATA_DIR=str(tmp_path))
    assert cli("keys", "create", "acme", env=env).returncode == 0
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates/analysis.toml").write_text("extends = 'python'")
    (tmp_path / "config.toml").write_text("templates.analysis.warm_min = 1")
    for command in ("plan --duration-s 60 --template analysis", "report"):
        done = cli(*command.split(), "--config", tmp_path / "config.toml", env=env)
        assert done.returncode == 0, done.stderr


def test_flags_take_numbers_as_people_write_them(books):
    plain = "--duration-s 120 --runs-per-day 15000 --ops-usd-per-month 2000 --hit-target 0.9 --slots-per-host 1000"
    typed = "--duration-s 2m --runs-per-day 15,000 --ops-usd-per-month $2000 --hit-target 90% --slots-per-host 1k"
    assert json_of(books("plan", "--json", *typed.split())) == json_of(books("plan", "--json", *plain.split()))


@table("command, text, message", {
    "a stray row": ("plan --trace -", "timestamp,duration_s\n2025-03-02T10:00:00Z,12\n" + ONE_DAY, "line 2: this row"),
    "a mistyped column": ("plan --trace -", "arrival_s,duration_s,memroy_gib\n0,1,8\n", '"memroy_gib" may hold'),
    "thousands or decimals": ("plan --duration-s 60 --runs-per-day 15.000", "", "write 15000 or 15.0000"),
    "euros": ("report --reconcile -", "UsageDate,Cost,CostCurrency\n2026-01-05,31.20,EUR\n", "not in US dollars"),
    "euros from AWS": ("report --reconcile -", "date,cost,lineItem/CurrencyCode\n2026-01-05,3,EUR\n", "not in US"),
    "a total": ("report --reconcile -", "date,item,amount\n2026-01-05,Compute,20\n2026-01-05,Memory,11.20\n"
                "2026-01-05,Total due,31.20\n", "line 4"),
    "a bill's backend": ("report --reconcile - --backend e2bb", "date,usd\n2026-01-05,1\n", "e2b, daytona"),
    "an adjustment's backend": ("adjust --usd 1 --reason x --backend e2bb", "", "e2b, daytona"),
    "an adjustment's tenant": ("adjust --usd 1 --reason x --tenant amce", "", 'did you mean "acme"'),
})
def test_what_would_be_misread_is_refused(books, command, text, message):
    done = books(*command.split(), text=text)
    assert (done.returncode, done.stdout) == (1, b"")
    assert message in done.stderr.decode()


@table("flags", {"all of it": "", "a day of it": "--period=2026-01-05"})
def test_bill_for_a_month_is_compared_over_the_month(books, flags):
    bill = MONTH_HEADER + "2026-01-01T00:00:00Z,2026-02-01T00:00:00Z,310.00,USD\n"
    assert json_of(books("report", "--reconcile=-", "--json", *flags.split(), text=bill))["days"] == [
        {"day": "2026-01-01", "last_day": "2026-01-31", "billed_usd": 310, "ledger_usd": 310, "difference_usd": 0,
         "differs": False}]


def test_exit_code_says_whether_the_bill_agrees(books):
    for billed, exit_code in (("300", 0), ("301", 2)):
        assert books("report", "--reconcile=-", text=f"date,usd\n2026-01-05,{billed}\n").returncode == exit_code


@table("config, is_divided", {
    "each has the machine's price": ("host.usd_per_hour = 3600", False),
    "they divide the machine": ("host = {usd_per_hour = 3600, memory_mib = 512}", True),
})
def test_two_daemons_pay_for_their_machine_once(start_daemon, tmp_path, config, is_divided):
    blue = start_daemon(config)
    (tmp_path / "green").mkdir()
    with serving(tmp_path / "green", config_with(config)) as green:
        green.run("")
    blue.stop()
    blue_s, green_s = (each.query("SELECT (heartbeat_us - started_us) / 1e6 s FROM sessions")[0]["s"]
                       for each in (blue, green))
    both = json_of(blue.cli("report", "--json", "--data-dir", blue.data_dir, "--data-dir", green.data_dir))
    assert both["total"]["total_usd"] == pytest.approx(blue_s + green_s if is_divided else blue_s)
