/* The datagram core's one exported function, declared in api.h. */
#include "core/datagram/api.h"
#include "core/datagram/datagram.h"

int shunt_sock_open_datagram(int family, int type, int protocol)
{
	return sock_open(&datagram_kind, family, type, protocol);
}
