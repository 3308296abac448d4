#include "tests/simulation/clients.hpp"

#include <cmath>

#include "core/at_exit.hpp"

namespace sandfleet::test {
namespace {

// How late a daemon may be with a pause or an end.
constexpr Duration kLateness = 500ms;

std::shared_ptr<LongLivedSandbox> find_sandbox(Life& daemon, const std::string& id) {
  for (const std::shared_ptr<LongLivedSandbox>& sandbox : daemon.list_sandboxes()) {
    if (sandbox->identity().id == id) return sandbox;
  }
  return nullptr;
}

bool is_held_paused(const LongLivedSandbox& sandbox) { return sandbox.is_paused() && !sandbox.is_only_idle(); }

}  // namespace

void Clients::check(const Client& client, bool holds, const char* otherwise) {
  world_.check(holds,
               fmt::format("at {}, the sandbox of client {} {}", world_.clock.wall_time().time_since_epoch().count(),
                           client.options.idempotency_key, otherwise));
}

Clients::Client& Clients::add_client() {
  constexpr std::array kTenants{kLimitedTenant, kFrugalTenant, "other", "other"};
  SandboxOptions options{.template_name = "own",
                         .payer = {kTenants.at(world_.dice.below(kTenants.size()))},
                         .time_to_live = 1s + world_.dice.up_to(kLongestLife - 1s),
                         .pauses_on_expiry = world_.dice.percent(30),
                         .resumes_on_use = world_.dice.percent(30),
                         .idempotency_key = std::to_string(clients_.size())};
  if (options.payer.tenant != kFrugalTenant && !options.pauses_on_expiry && world_.dice.percent(35))
    options.template_name = "rented";
  return clients_.emplace_back(Client{std::move(options)});
}

void Clients::call(Life& daemon) {
  constexpr std::array kVerbs{Verb::extend, Verb::extend,  Verb::pause,   Verb::pause,   Verb::resume, Verb::resume,
                              Verb::resume, Verb::command, Verb::command, Verb::command, Verb::remove};
  std::vector<Client*> active;
  for (Client& client : clients_) {
    if (!client.is_gone) active.push_back(&client);
  }
  const std::size_t chosen = world_.dice.below(std::max<std::int64_t>(std::ssize(active) + 1, 3));
  Client& client = chosen < active.size() ? *active[chosen] : add_client();
  do {
    begin(daemon, client, client.id.empty() ? Verb::create : kVerbs.at(world_.dice.below(kVerbs.size())));
  } while (world_.dice.percent(20));
}

void Clients::begin(Life& daemon, Client& client, Verb verb) {
  Shared sandbox = find_sandbox(daemon, client.id);
  if (!sandbox && verb != Verb::create) return;
  daemon.serve(make_call(daemon, client, verb, std::move(sandbox)));
}

Task<> Clients::make_call(Life& daemon, Client& client, Verb verb, Shared sandbox) {
  if (std::exchange(client.last_life, daemon.number()) != daemon.number()) client.calls_under_way = 0;
  const bool is_first = ++client.calls_under_way == 1;
  const int number = ++client.calls;
  const AtExit leave([&client] { --client.calls_under_way; });
  client.reply.reset();
  try {
    if (verb == Verb::create) {
      SandboxOptions options = client.options;
      options.payer.labels["call"] = fmt::format("{}.{}", options.idempotency_key, number);
      const SnapshotStart no_snapshot;
      sandbox = co_await daemon.sandboxes().create(std::move(options), daemon.cancellation(), no_snapshot);
      check(client, client.id.empty() || client.id == sandbox->identity().id || !find_sandbox(daemon, client.id),
            "was created twice for one key");
      client.id = sandbox->identity().id;
      client.label = sandbox->options().payer.labels.at("call");
      ++world_.events["a created sandbox"];
    } else {
      co_await change(daemon, client, verb, sandbox);
    }
    if (is_first && client.calls == number && !sandbox->ending() && daemon.is_serving()) note_reply(client, *sandbox);
  } catch (const Refused& refused) {
    ++world_.events[fmt::format("a call refused as {}", name_of(refused.code()))];
    client.is_gone = client.is_gone || (client.id.empty() && client.calls_under_way == 1);
  }
}

Task<> Clients::change(Life& daemon, Client& client, Verb verb, Shared sandbox) {
  const Duration time = verb == Verb::command ? client.options.time_to_live : 1s + world_.dice.up_to(40s);
  const bool may_resume = verb == Verb::resume || (verb == Verb::command && client.options.resumes_on_use);
  if (may_resume || verb == Verb::extend)
    client.lives_until = std::min(client.lives_until, world_.clock.now() + std::min(time, sandbox->life_left()));
  if (verb == Verb::extend) {
    sandbox->set_time_to_live(time);
    const Instant expires = world_.clock.to_instant(sandbox->expires());
    const int calls = client.calls;
    co_await sandbox->commit();
    if (client.calls == calls && client.calls_under_way == 1 && !sandbox->ending()) client.lives_until = expires;
  } else if (verb == Verb::pause) {
    co_await sandbox->pause();
  } else if (verb == Verb::remove) {
    client.has_asked_to_delete = true;
    co_await sandbox->delete_for_client();
    client.deleted = world_.clock.now();
    if (client.unfinished_resumes == 0) client.last_cost_usd = sandbox->cost_usd();
  } else if (verb == Verb::resume) {
    ++client.unfinished_resumes;
    co_await sandbox->resume(time, daemon.cancellation());
    --client.unfinished_resumes;
  } else {
    client.unfinished_resumes += int{may_resume};
    const LongLivedSandbox::InUse in_use = co_await sandbox->begin_use(daemon.cancellation());
    client.unfinished_resumes -= int{may_resume};
    const KeptSandbox* holder = world_.holder_of(client.id);
    if (holder == nullptr || holder->command) co_return;  // A fake guest runs one process at a time.
    CommandRequest request{.argv = {"sleep"}};
    co_await sandbox->commands().start(std::move(request), "", /*keeps_input_open=*/false, daemon.cancellation());
  }
}

void Clients::note_reply(Client& client, const LongLivedSandbox& sandbox) {
  const KeptSandbox* holder = world_.holder_of(client.id);
  if (holder == nullptr && !sandbox.is_saved()) return;  // The daemon has yet to notice a loss.
  client.reply = {is_held_paused(sandbox), world_.clock.to_instant(sandbox.expires()), sandbox.processes_lost(),
                  holder};
  client.lives_until = client.reply->expires;
}

void Clients::observe(Life& daemon) {
  const Instant now = world_.clock.now();
  // Faults, gaps and the budget can all keep a daemon from renewing. It then ends a sandbox up to a second early.
  for (const auto& [id, sandbox] : world_.in_cloud) {
    if (sandbox.expires <= now + 1s) world_.destroyed.insert(sandbox.name);
  }
  for (Client& client : clients_) {
    if (client.id.empty()) continue;
    const Shared sandbox = find_sandbox(daemon, client.id);
    check(client, !client.deleted || !sandbox, "has come back from its deletion");
    if (client.is_gone) continue;
    const bool may_be_gone = client.has_asked_to_delete || now >= client.lives_until ||
                             world_.destroyed.contains(client.id) || daemon.is_over_budget(client.options.payer.tenant);
    check(client, may_be_gone || (sandbox && (client.is_in_cloud() || world_.worker.saved.contains(client.id))),
          "was lost before its expiry");
    client.is_gone = !sandbox;
    if (!sandbox) continue;
    // A pause that ran out while there was no daemon is prolonged.
    if (client.reply && client.reply->is_paused && client.reply->expires <= daemon.began()) client.reply.reset();
    if (client.reply) check_reply(client, *client.reply, *sandbox);
    check_command(*sandbox);
  }
}

void Clients::check_reply(const Client& client, const Reply& reply, const LongLivedSandbox& sandbox) {
  const Instant now = world_.clock.now();
  const std::optional<Instant> struck = reply.holder == nullptr ? std::nullopt : reply.holder->struck;
  if (reply.is_paused) {
    check(client, sandbox.is_paused(), "is no longer paused");
    const KeptSandbox* holder = world_.holder_of(client.id);
    check(client, holder == nullptr || holder->is_frozen, "runs while it is paused");
  }
  if (!reply.is_paused && struck && *struck <= reply.expires + kLateness) {
    check(client, sandbox.is_saved() && sandbox.processes_lost() != reply.processes_lost,
          "does not say that its processes were lost");
  } else if (now < reply.expires) {
    check(client, is_held_paused(sandbox) == reply.is_paused, "is not in the state that was acknowledged");
    check(client, struck || sandbox.processes_lost() == reply.processes_lost, "has lost its processes for no cause");
    check(client, world_.clock.to_instant(sandbox.expires()) == reply.expires, "has another expiry");
  } else if (now > reply.expires + kLateness) {
    const bool may_pause = client.options.pauses_on_expiry || client.options.resumes_on_use;
    const bool may_be_pausing = reply.holder != nullptr && reply.holder->is_frozen;
    check(client, !reply.is_paused && may_pause && (sandbox.is_paused() || may_be_pausing), "has outlived its expiry");
    ++world_.events["a sandbox paused on expiry"];
  }
}

void Clients::check_command(LongLivedSandbox& sandbox) {
  const KeptSandbox* holder = world_.holder_of(sandbox.identity().id);
  if (holder == nullptr || !holder->command || holder->guest == nullptr || holder->guest->is_frozen) return;
  const auto& commands = sandbox.commands().all();
  const auto known = commands.find(holder->command->pid);
  world_.check(known != commands.end() && !known->second->end(), "a running command is unknown to the daemon");
  world_.check(holder->command->was_frozen || world_.clock.now() <= holder->command->began + kTimeout + kLateness,
               "a command has outlived its timeout");
}

void Clients::check_holdings(Life& daemon) {
  std::set<std::string> listed;
  for (const Shared& sandbox : daemon.list_sandboxes()) {
    if (sandbox->spec().backend == "local") listed.insert(sandbox->identity().id);
    world_.check(sandbox->has_processes() == (world_.holder_of(sandbox->identity().id) != nullptr),
                 "the daemon and the worker disagree on whether a sandbox has processes");
  }
  world_.check(listed == world_.worker.saved, "the saved files are not those of the listed sandboxes");
  for (const auto& [id, sandbox] : world_.on_host) {
    world_.check(sandbox.name.empty() || !sandbox.is_running() || listed.contains(sandbox.name),
                 fmt::format("sandbox {} runs, and is not listed", id));
  }
}

void Clients::delete_all(Life& daemon) {
  for (Client& client : clients_) begin(daemon, client, Verb::remove);
  // Those whose creation was never acknowledged.
  for (const Shared& sandbox : daemon.list_sandboxes()) {
    if (std::ranges::count(clients_, sandbox->identity().id, &Client::id) == 0) sandbox->end(EndReason::deleted);
  }
}

void Clients::check_costs() {
  for (const Client& client : clients_) {
    if (!client.last_cost_usd) continue;
    const auto ask = [&](const char* figure) {
      const std::string query =
          fmt::format("SELECT {} FROM intervals WHERE labels ->> 'call' = '{}'", figure, client.label);
      return std::stod(world_.ledger.rows(query).at(0));
    };
    // A lease ends only once a freeze that is under way has been answered. If the daemon is killed before it can write
    // that end, the ledger goes by the worker's, which is after the teardown, or in a cloud by the last heartbeat.
    const auto is_unwritten = [this](std::optional<Instant> end) {
      return std::ranges::any_of(
          world_.crashes, [end](const auto& crash) { return end >= crash.second.from && end <= crash.second.until; });
    };
    if (client.is_in_cloud() && is_unwritten(client.deleted)) continue;
    Duration margin = kWorkerLatency;
    for (const auto& [id, sandbox] : world_.on_host) {
      if (sandbox.name == client.id && is_unwritten(sandbox.ended)) margin = kSlowTeardown;
    }
    const double most_usd = ask("count(DISTINCT sandbox_id) * coalesce(max(usd_per_second), 0)") * to_seconds(margin);
    const double uncounted_usd = ask("total(duration_us * usd_per_second) / 1e6") - *client.last_cost_usd;
    check(client, uncounted_usd > -1e-12 && uncounted_usd <= most_usd, "has a cost that is not the ledger's");
    ++world_.events["a cost that equals the ledger's"];
  }
}

}  // namespace sandfleet::test
