/* A user's program, valid as C and as C++: it sends itself a greeting and says which path that took. */
#include <shunt/rsocket.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(EXIT_FAILURE);
	}
	return (int)result;
}

int main(void)
{
	struct sockaddr_in loopback;
	struct sockaddr *address = (struct sockaddr *)&loopback;
	socklen_t length = sizeof loopback;
	memset(&loopback, 0, sizeof loopback);
	loopback.sin_family = AF_INET;
	loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);

	int listener = must(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");
	must(rbind(listener, address, length), "rbind");
	must(rlisten(listener, 1), "rlisten");
	must(rgetsockname(listener, address, &length), "rgetsockname");
	int client = must(rsocket(AF_INET, SOCK_STREAM, 0), "rsocket");
	must(rconnect(client, address, length), "rconnect");
	int server = must(raccept(listener, NULL, NULL), "raccept");

	struct epoll_event event = { EPOLLIN, { NULL } };
	int set = must(repoll_create(0), "repoll_create");
	must(repoll_ctl(set, EPOLL_CTL_ADD, server, &event), "repoll_ctl");
	must(rsend(client, "hello", sizeof "hello", 0), "rsend");
	must(repoll_wait(set, &event, 1, -1), "repoll_wait");

	char greeting[sizeof "hello"], path[SHUNT_SO_TEXT_MAX];
	length = sizeof path;
	must(rrecv(server, greeting, sizeof greeting, MSG_WAITALL), "rrecv");
	must(rgetsockopt(server, SOL_SHUNT, SHUNT_SO_PATH, path, &length), "rgetsockopt");
	printf("%s over %s\n", greeting, path);
	return 0;
}
