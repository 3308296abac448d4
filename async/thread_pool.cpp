#include "async/thread_pool.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <exception>

namespace sandfleet {

ThreadPool::ThreadPool(int threads) : pool_(std::make_unique<asio::thread_pool>(threads)) {}

ThreadPool::~ThreadPool() { pool_->join(); }

Task<> ThreadPool::run(std::function<void()> job) {
  const auto begin = [this](auto resume, std::function<void()> work) {
    auto loop = asio::make_work_guard(resume);
    asio::post(*pool_, [resume = std::move(resume), work = std::move(work), loop = std::move(loop)]() mutable {
      std::exception_ptr fault;
      try {
        work();
      } catch (...) {
        fault = std::current_exception();
      }
      asio::post(loop.get_executor(),
                 [resume = std::move(resume), fault = std::move(fault)]() mutable { resume(fault); });
    });
  };
  return asio::async_initiate<const asio::use_awaitable_t<>&, void(std::exception_ptr)>(begin, asio::use_awaitable,
                                                                                        std::move(job));
}

}  // namespace sandfleet
