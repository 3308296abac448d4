sandfleet_library(sandboxes
  SOURCES command.cpp command_table.cpp context.cpp context_bash.cpp context_execution.cpp context_kernel.cpp
          context_table.cpp ended_sandboxes.cpp ending.cpp kernel_messages.cpp long_lived_lease.cpp
          long_lived_sandbox.cpp long_lived_snapshots.cpp polled_watch.cpp port_table.cpp process_notes.cpp
          record_queue.cpp sandbox_forks.cpp sandbox_record.cpp sandbox_service.cpp snapshot.cpp snapshot_store.cpp
          long_lived_settings.cpp own_network.cpp own_size.cpp scripts.cpp volume_paths.cpp volume_store.cpp
          watch_table.cpp
  PUBLIC sandfleet_json_text sandfleet_runs sandfleet_scheduler
  PRIVATE fmt::fmt sandfleet_digest sandfleet_frames sandfleet_log sandfleet_os sandfleet_template_json
          sandfleet_tool_rules)
