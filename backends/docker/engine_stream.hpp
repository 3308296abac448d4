#pragma once

#include <memory>
#include <span>

#include "backends/docker/engine.hpp"

namespace sandfleet {

// A raw connection to the engine, over its Unix socket or TLS. An Attachment owns one, because attaching upgrades an
// HTTP connection to a plain byte stream. Failures throw.
class EngineStream {
 public:
  virtual ~EngineStream() = default;

  [[nodiscard]] virtual Task<> connect() = 0;
  [[nodiscard]] virtual Task<std::size_t> read_some(std::span<char> room) = 0;
  [[nodiscard]] virtual Task<> write(std::string_view bytes) = 0;
  virtual void close() = 0;
};

[[nodiscard]] std::unique_ptr<EngineStream> make_engine_stream(const Engine& engine);

}  // namespace sandfleet
