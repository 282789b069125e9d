/* Opening a datagram socket, for the rsocket face. All other calls on it are those of core/stream/api.h. */
#pragma once

/* As shunt_sock_open, for SOCK_DGRAM. */
int shunt_sock_open_datagram(int family, int type, int protocol);
