// Asio is compiled separately, and its TLS apart from the rest, as few need it.
#include <boost/asio/ssl/impl/src.hpp>
