/* Datagram sockets, as the faces see them. Once open, one is used through core/stream/api.h. */
#pragma once

/* As shunt_sock_open, for SOCK_DGRAM. */
int shunt_sock_open_datagram(int family, int type, int protocol);
