#pragma once

#include <list>

#include "async/condition.hpp"
#include "core/caller.hpp"
#include "images/settings.hpp"
#include "services/builds/build.hpp"

namespace sandfleet {

// Takes tenants' builds of templates, gives them their turns, and remembers each tenant's last few. The templates
// themselves are in the SnapshotStore. The daemon owns the service for its whole life. Its calls throw Refused.
//
// A client opens a build, and then gives it a plan and the archives that the plan names, in any order.
class BuildService {
 public:
  // Archives are kept in `folder`.
  BuildService(BuildSurroundings with, std::string folder, ImageSettings settings);

  void reload(ImageSettings settings) { settings_ = std::move(settings); }
  // Ends the sandboxes of builds that an earlier daemon did not live to end.
  void end_leftover_sandboxes() const;

  [[nodiscard]] std::shared_ptr<TemplateBuild> open(BuildRequest request);
  // A plan that is refused ends the build.
  void set_plan(TemplateBuild& build, BuildPlan plan);

  // Fill the archive, and then add it. `builds` are one tenant's, and those of them that still wait get it.
  using Builds = std::vector<std::shared_ptr<TemplateBuild>>;
  [[nodiscard]] std::shared_ptr<Archive> new_archive(const Builds& builds, const std::string& name);
  void add_archive(const Builds& builds, const std::string& name, const std::shared_ptr<Archive>& archive);

  void cancel(TemplateBuild& build, std::string why);

  // Another tenant's build is as if it did not exist: null for the first, and refused by the second.
  [[nodiscard]] std::shared_ptr<TemplateBuild> look_up(const std::string& id, const Caller& caller) const;
  [[nodiscard]] std::shared_ptr<TemplateBuild> find(const std::string& id, const Caller& caller) const;
  // For a request that has no key. Refuses unless `is_given` accepts the build's `upload_secret`.
  [[nodiscard]] std::shared_ptr<TemplateBuild> find_by_secret(
      const std::string& id, const std::function<bool(const std::string&)>& is_given) const;
  [[nodiscard]] Builds waiting_builds(const std::string& tenant, const std::string& name) const;

  // As `remove_tags` in template_tags.hpp. It also refuses the operator's templates by name, and clears away images.
  [[nodiscard]] Task<> remove_template(std::string tenant, std::string name, std::optional<std::set<std::string>> tags);

  // For a daemon that is stopping. The first cancels every build, and the second completes when they have ended.
  void depart();
  [[nodiscard]] Task<> await_end();

 private:
  struct Tenant {
    std::list<std::shared_ptr<TemplateBuild>> builds;
    std::int64_t archive_bytes = 0;
    int running = 0;
  };

  void check_is_not_operators(const std::string& name) const;
  void take_plan(TemplateBuild& build, BuildPlan plan);
  void start_those_due();
  Task<> run(std::shared_ptr<TemplateBuild> build);
  void end(TemplateBuild& build, BuildState state);
  void check_deadlines_and_budgets();
  void collect_images_soon();
  void begin_collecting();
  Task<> collect_images();

  BuildSurroundings with_;
  std::string folder_;
  ImageSettings settings_;
  ThreadPool archive_thread_{1};
  std::map<std::string, Tenant> tenants_;
  std::map<std::string, std::shared_ptr<TemplateBuild>> by_id_;
  std::list<std::shared_ptr<TemplateBuild>> unfinished_;  // Oldest first.
  int running_ = 0;
  std::unique_ptr<Alarm> check_;
  std::unique_ptr<Alarm> second_collection_;
  bool is_collecting_ = false;
  bool is_collection_due_ = false;
  std::stop_source departure_;
  Condition work_ended_;
};

}  // namespace sandfleet
