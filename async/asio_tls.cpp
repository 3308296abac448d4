// Asio's non-template TLS code, compiled once. It is a library of its own because few targets need TLS.
#include <boost/asio/ssl/impl/src.hpp>
