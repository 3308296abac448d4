// What a daemon stores of each long-lived sandbox, snapshot and volume, so that the next daemon can take it over. What
// changes with each command is not here: the guest keeps that, in each process's note (process_notes.hpp).
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/outcome.hpp"
#include "core/own_size.hpp"
#include "core/sandbox.hpp"
#include "core/sandbox_network.hpp"
#include "core/template.hpp"
#include "core/volume.hpp"
#include "guest/layout.hpp"
#include "services/sandboxes/lifetime.hpp"

namespace sandfleet {

// What a client asks for when it creates a long-lived sandbox.
struct SandboxOptions {
  std::string template_name;  // As the client gave it, which may be an alias.
  Attribution payer;
  Environment env;
  Duration time_to_live = std::chrono::minutes(5);
  bool pauses_on_expiry = false;
  bool pauses_without_memory = false;  // On expiry.
  bool resumes_on_use = false;
  std::string idempotency_key;  // Keys of different tenants do not collide.
  OwnSize size;
  SandboxNetwork network;
  bool has_public_ports = false;  // Whether its servers can be reached with no credential.
  std::string host_header;        // If set, the Host that its servers are sent, with the port in place of ${PORT}.
  std::set<int> https_ports;      // Those of its servers that speak TLS.
  std::vector<VolumeMount> volumes;
};

struct SandboxIdentity {
  std::string id;
  std::string secret;       // What the sandbox's tokens are derived from. No client sees it.
  std::int64_t number = 0;  // Rises with each sandbox that is created.
  PlacementReason placement = PlacementReason::pinned;
  bool was_warm = false;
  WallTime started;
};

struct ContextRecord {
  std::string id;
  std::string language;
  std::string folder;
};

struct SandboxRecord {
  SandboxIdentity identity;
  SandboxOptions options;
  Template spec;  // With the work folder and the disk's size that the sandbox really has.
  std::string payload_folder{layout::kPayload};
  Lifetime lifetime;
  std::vector<ContextRecord> contexts;  // Without the default ones.
  std::set<std::string> token_keys;     // The ids of the API keys that have been given a token for it.

  std::optional<SandboxId> lease;          // Nothing while only its saved files are left.
  std::string handle;                      // As in Kept.
  std::optional<Duration> longest_gap;     // Set if the sandbox ends by itself after this long without a daemon.
  int reported_memory_kills = 0;           // Of those that its backend has counted in this lease.
  double earlier_usd = 0;                  // What its earlier leases have cost.
  std::optional<WallTime> processes_lost;  // The last time that only its files were left.
  std::int64_t checkpoint_bytes = 0;  // As in Checkpoints. The checkpoint outlasts the lease, beside the saved files.

  Duration clock_steps{};  // How far the system's date has been moved since the start. Steps are not part of its age.

  // The sandbox's age when the record was written, and how much of that its programs' timeouts had counted.
  Duration age{};
  Duration program_age{};
};

// What runs in each sandbox of a template from its start. Both are scripts, and may be empty.
struct StartCommand {
  std::string start;
  std::string ready;  // Succeeds once `start` has done enough.
};

inline constexpr const char* kUsualTag = "default";

// What makes a snapshot one build of a template that a tenant has built. The snapshot's name is the template's.
struct TemplateRecord {
  std::string build;           // The build's id. Empty for an ordinary snapshot.
  std::set<std::string> tags;  // Each stands for one build of the name.
  OwnSize size;                // Of a sandbox that asks for none.
  StartCommand command;
};

struct SnapshotRecord {
  std::string id;           // Also the name of its saved files.
  std::int64_t number = 0;  // Rises with each snapshot that is taken.
  std::string name;         // The client's, if it gave one. It stands for the tenant's newest snapshot that has it.
  WallTime taken;
  WallTime expires;  // A template never does.
  SandboxId ledger_id = 0;
  std::int64_t disk_bytes = 0;  // As last measured: what it takes beyond its tenant's earlier snapshots.
  bool is_measured = false;
  std::int64_t memory_bytes = 0;  // As in KeptMemory.

  // As in ToolCall, if the snapshot stands for a sandbox that OneCallSessions has set aside.
  std::string session;
  std::string client;

  TemplateRecord as_template;
  [[nodiscard]] bool is_template() const { return !as_template.build.empty(); }

  // The sandbox as it was.
  std::string sandbox;
  Attribution payer;
  Template spec;
  Environment env;
  std::vector<ContextRecord> contexts;
  Duration program_age{};
};

struct VolumeRecord {
  std::string id;           // Also the name of its disk.
  std::string secret;       // What the volume's tokens are derived from. No client sees it.
  std::int64_t number = 0;  // Rises with each volume that is created.
  std::string name;         // Unique within its tenant.
  std::string tenant;
  WallTime created;
  SandboxId ledger_id = 0;
  std::int64_t size_bytes = 0;   // Its cap.
  std::int64_t used_bytes = 0;   // As last measured.
  bool may_have_changed = true;  // Since it was last measured.
};

// All that earlier daemons have left.
struct Records {
  std::vector<SandboxRecord> sandboxes;
  std::vector<SnapshotRecord> snapshots;
  std::vector<VolumeRecord> volumes;

  // The template of each, as it was when the sandbox was made.
  [[nodiscard]] std::vector<Template*> specs() {
    std::vector<Template*> all;
    all.reserve(sandboxes.size() + snapshots.size());
    for (SandboxRecord& record : sandboxes) all.push_back(&record.spec);
    for (SnapshotRecord& record : snapshots) all.push_back(&record.spec);
    return all;
  }
};

// A stored format: CBOR, with fields that keep their names. Decoding throws std::exception.
[[nodiscard]] std::string encode_record(const SandboxRecord& record);
[[nodiscard]] std::string encode_record(const SnapshotRecord& record);
[[nodiscard]] std::string encode_record(const VolumeRecord& record);
[[nodiscard]] SandboxRecord decode_record(const std::string& bytes);
[[nodiscard]] SnapshotRecord decode_snapshot_record(const std::string& bytes);
[[nodiscard]] VolumeRecord decode_volume_record(const std::string& bytes);

}  // namespace sandfleet
