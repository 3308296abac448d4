// The protocol between a daemon and an *image job*: a process with root, which the worker starts for one build of a
// tenant's or for one collection of images. The job has the image store, and the daemon has the builder's sandbox.
//
// The daemon sends one order, and from then on answers each of the job's requests. It ends the job at any time by
// closing the socket. Messages are as in message_socket.hpp.
//
//   order            fields
//   build            base, credentials, dockerfile, and the settings of `visit_settings`
//   collect          unused_bytes
//
//   request          fields                  answer
//   begin_upload     path
//   write            bytes
//   finish_upload
//   begin_download   path
//   read                                     bytes, which are empty at the file's end
//   begin_run        words
//   await_output                             bytes, or status at the program's end
//   pulled
//   print            bytes
//   named_images                             ids
//   failed           error                   none
//   done             a build's image         none: the job keeps its claim on the image until the socket is closed
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace sandfleet::image_job {

// The command of this program that is such a job. Its standard input is the socket, and its folder the worker's.
inline constexpr const char* kCommand = "image-job";

[[nodiscard]] inline nlohmann::json with_bytes(std::string_view bytes) {
  return {{"bytes", nlohmann::json::binary({bytes.begin(), bytes.end()})}};
}

[[nodiscard]] inline std::string bytes_in(const nlohmann::json& fields) {
  const nlohmann::json::binary_t& bytes = fields.at("bytes").get_binary();
  return {bytes.begin(), bytes.end()};
}

template <typename Fields, typename Settings>
void visit_settings(const Fields& field, Settings& settings) {
  field("most_bytes", settings.most_bytes);
  field("name_of_most_bytes", settings.name_of_most_bytes);
  field("most_files", settings.most_files);
}

template <typename Fields, typename Facts>
void visit_facts(const Fields& field, Facts& facts) {
  field("id", facts.id);
  field("env", facts.env);
  field("programs", facts.programs);
}

}  // namespace sandfleet::image_job
