// The project's own clang-tidy checks. known_faults.cc shows what they must find.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

#include <optional>
#include <vector>

namespace {

using namespace clang::ast_matchers;

// g++ 12 silently destroys a temporary twice when a braced list, a lambda or ?: shares an expression with co_await.
class CoroutineMiscompile : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  std::optional<clang::TraversalKind> getCheckTraversalKind() const override {
    return clang::TK_IgnoreUnlessSpelledInSource;
  }

  void registerMatchers(MatchFinder* finder) override {
    const auto temporary = expr(anyOf(initListExpr(), conditionalOperator(), cxxStdInitializerListExpr()));
    const auto awaited = hasAncestor(coawaitExpr());
    finder->addMatcher(expr(temporary, anyOf(awaited, hasDescendant(coawaitExpr()))).bind("fault"), this);
    finder->addMatcher(lambdaExpr(awaited).bind("fault"), this);
  }

  void check(const MatchFinder::MatchResult& result) override {
    diag(result.Nodes.getNodeAs<clang::Expr>("fault")->getBeginLoc(),
         "g++ 12 miscompiles this beside co_await; build it in a named local first");
  }
};

// Reports nothing, but keeps the other checks out of system headers. clang-tidy 19 walks all of Asio and JSON for each
// file only to drop what it finds there, which makes it five times slower.
class SkipSystemHeaders : public clang::tidy::ClangTidyCheck {
 public:
  using ClangTidyCheck::ClangTidyCheck;

  // The root is matched before its children are walked, so narrowing the walk here affects every check.
  void registerMatchers(MatchFinder* finder) override { finder->addMatcher(translationUnitDecl(), this); }

  void check(const MatchFinder::MatchResult& result) override {
    std::vector<clang::Decl*> ours;
    for (clang::Decl* declaration : result.Context->getTranslationUnitDecl()->decls()) {
      if (!result.SourceManager->isInSystemHeader(declaration->getLocation())) ours.push_back(declaration);
    }
    result.Context->setTraversalScope(ours);
  }
};

class Module : public clang::tidy::ClangTidyModule {
 public:
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<CoroutineMiscompile>("sandfleet-coroutine-miscompile");
    factories.registerCheck<SkipSystemHeaders>("sandfleet-skip-system-headers");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> kRegistration("sandfleet", "sandfleet's own checks");

}  // namespace
