#pragma once

#include <memory>
#include <vector>

#include "async/clock.hpp"
#include "daemon/config/config.hpp"
#include "scheduler/sites/site.hpp"
#include "store/ledger.hpp"

namespace sandfleet {

class Meter;

// The host, the cluster and the clouds of a config, wired to one meter and one budget. This is where a new kind of
// backend or site is constructed. The daemon owns it for its whole life.
class SiteSet {
 public:
  struct Wiring {
    Executor executor;
    Clock& clock;
    Meter& meter;
    Backend& local;
    HostSettings host;
    std::string installation;
  };

  SiteSet(const Config& config, const Wiring& wiring, const OpeningBalance& balance);

  [[nodiscard]] Sites all() const;
  [[nodiscard]] Budget& budget() { return budget_; }

  // Throws if a template counts on more isolation than a backend was started with.
  void check_isolation(const Template& spec) const;

 private:
  std::map<std::string, Isolation> isolation_;
  Budget budget_;
  std::unique_ptr<Backend> docker_;
  std::vector<std::unique_ptr<Site>> sites_;
};

}  // namespace sandfleet
