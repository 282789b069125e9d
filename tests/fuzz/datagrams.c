/* The header of a datagram on UDP. One with a sound header arrives whole, and any other is dropped. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/datagram/api.h"
#include "core/datagram/datagram.h"
#include "core/stream/api.h"
#include "fuzz/harness/target.h"
#include "fuzz/parts.h"
#include "paths/rdma/rdma.h"
#include "support/environment.h"

enum { PACKET_MAX = UDP_HEADER_V6 + PACKET_SIZE, PACKETS_MAX = 16 };

static void exchange(struct input *input, int sender, int receiver)
{
	char packet[PACKET_MAX + 8], received[sizeof packet];
	bool is_v6 = take_flag(input);
	struct udp_header header = { UDP_TAG, is_v6 ? 6 : 4, UDP_DATA, is_v6 ? UDP_HEADER_V6 : UDP_HEADER_V4, 0, 0 };
	size_t size = take_flag(input) ? take_size(input, sizeof packet) : sizeof packet - take_below(input, 16);
	size += size == sizeof(struct hello); /* never an invitation, whose names would be dialed */
	maybe_damage(input, &header, sizeof header);
	memcpy(packet, pattern_at(size), sizeof packet);
	memcpy(packet, &header, sizeof header);
	require(send(sender, packet, size, 0) == (ssize_t)size);
	require(poll(&(struct pollfd){ .fd = receiver, .events = POLLIN }, 1, wait_limit_ms()) == 1);
	ssize_t count = shunt_sock_receive(receiver, received, sizeof received, MSG_DONTWAIT);
	count = count < 0 ? -errno : count;
	bool has_length = header.ip_version == 4 ? header.length == UDP_HEADER_V4
	                                         : header.ip_version == 6 && header.length == UDP_HEADER_V6;
	if (header.tag == UDP_TAG && header.operation == UDP_DATA && has_length && size >= header.length &&
	    size <= PACKET_MAX)
		require(count == (ssize_t)(size - header.length) &&
		        memcmp(received, packet + header.length, (size_t)count) == 0);
	else
		require(count == -EAGAIN);
}

void play_datagrams(struct input *input)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof address;
	fabric_disable();
	int receiver = shunt_sock_open_datagram(AF_INET, SOCK_DGRAM, 0),
	    sender = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	require(shunt_sock_bind(receiver, (struct sockaddr *)&address, size) == 0);
	require(shunt_sock_name(receiver, false, (struct sockaddr *)&address, &size) == 0);
	require(connect(sender, (struct sockaddr *)&address, size) == 0);
	for (int i = 0; i < PACKETS_MAX && input->left > 0; i++)
		exchange(input, sender, receiver);
	close(sender);
	require(shunt_sock_close(receiver) == 0);
}
