/* The plain core's interface to the preload face: plain TCP sockets that move to shared memory while they are busy
 * (docs/internals/plain-sockets.md). Failure is a negative errno. Everything but the epoll calls is safe in a signal
 * handler.
 *
 * libshunt exports these functions to the face under a private symbol version; they are no promise to programs. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "base/fallback_reason.h"

/* A return value: the core has not handled the call, and the face must pass it to libc. */
enum { NOT_OURS = -0x10000 };

/* How busy a connection must be, for session/pace.c and for the command's forecast. The rates are in calls a second.
 * The connection's own must repay a handshake within seconds. The process's must pay for the service thread's checks.
 * Moving takes twice as many as staying, so that a steady load does not go to and fro. */
enum { PLAIN_CALLS_TO_MOVE = 256, PLAIN_OWN_RATE_TO_STAY = 16, PLAIN_PROCESS_RATE_TO_STAY = 200 };
/* In judging that, this many bytes count as one more call. */
enum { PLAIN_BYTES_A_CALL = 16 * 1024 };

/* Registers the fork handlers. Call before anything else that may take a lock. */
void shunt_plain_start(void);
/* Reads the settings. Call before the program can clear its environment. */
void shunt_plain_read_settings(void);

/* Each tells the core of a descriptor that the kernel has just returned. */
void shunt_plain_opened(int fd, int family, int type, int protocol);
void shunt_plain_accepted(int listener, int fd);
void shunt_plain_opened_set(int fd);
void shunt_plain_duplicated(int old, int fd);
/* Before and after connect. */
void shunt_plain_connecting(int fd, const struct sockaddr *address, socklen_t size);
void shunt_plain_connected(int fd, const struct sockaddr *address, socklen_t size);

/* Before the kernel closes a descriptor. False if it is one of our own, which the program must not close. */
bool shunt_plain_closing(int fd);
/* Before dup2 puts `old` in the place of `fd`. False if `fd` is one of our own and cannot be freed. */
bool shunt_plain_replacing(int old, int fd);
/* As close_range, but skips our own descriptors. */
int shunt_plain_close_range(unsigned first, unsigned last, int flags);
/* For a number that the kernel has just given to anything but a socket, an epoll set or a duplicate. */
void shunt_plain_opened_other(int fd);
/* After EMFILE: closes our own descriptors, so that the program can have their numbers. False if there were none. */
bool shunt_plain_make_room(void);
/* Before a receive on `fd` with this much room for control messages. The kernel drops the passed descriptors for which
 * it finds no number, so ours are given back beforehand if they could be the cause. */
void shunt_plain_make_room_for_passed(int fd, size_t control_size);

/* Keeps a socket, or every member of an epoll set, on kernel TCP for good, for a user that cannot see the ring. Its
 * unread bytes are there on return, or come as soon as their sender runs. */
void shunt_plain_disable(int fd, enum fallback_reason why);
/* As shunt_plain_disable for every existing socket, and with `and_later` for those to come. The service thread is then
 * gone. */
void shunt_plain_disable_all(enum fallback_reason why, bool and_later);
/* Disables the sockets that a message is about to pass by SCM_RIGHTS. */
void shunt_plain_passing(const struct msghdr *message);
/* Before a child is made that fork handlers do not see, and that may share this process's memory. */
void shunt_plain_before_vfork(void);
/* Logs it if a program is about to start with an environment that does not load shunt. Either argument may be NULL. */
void shunt_plain_check_environment(const char *program, char *const environment[]);
/* Before this process becomes another program: returns the sockets that lack close-on-exec to the kernel. */
void shunt_plain_before_exec(void);
/* As shunt_plain_before_exec, around a call that starts another program in a child. */
void shunt_plain_spawning(void);
void shunt_plain_spawned(void);
/* shunt_plain_halt leaves every session and lets none begin, before a call that may replace or end this process (exec,
 * daemon). shunt_plain_resume lets sessions begin again if the process goes on. */
void shunt_plain_halt(void);
void shunt_plain_resume(void);
/* Between these two calls every socket is on TCP. */
void shunt_plain_pause(void);
void shunt_plain_unpause(void);
/* Puts every socket's unread bytes back in the kernel. The sockets may move again. */
void shunt_plain_hand_over_all(void);
/* At exit: leaves every session, and prints the report if one was asked for. */
void shunt_plain_exiting(void);

/* Whether `fd` is a socket or an epoll set that the core tracks. */
bool shunt_plain_tracks(int fd);
/* For a call that can only be served by recvmsg or sendmsg, such as recvmmsg: whether the face should serve it with
 * shunt_plain_receive or shunt_plain_send. If a seccomp filter might forbid recvmsg or sendmsg, the socket stays on TCP
 * for good, and the call is libc's. */
bool shunt_plain_serves_by_messages(int fd);

/* Until a connection is busy, each call below is made as the very system call that the program asked for: a seccomp
 * filter may allow no other. `as_file` is for read, write and their vector forms. */
ssize_t shunt_plain_receive_buffer(int fd, void *buffer, size_t size, int flags, bool as_file);
ssize_t shunt_plain_send_buffer(int fd, const void *buffer, size_t size, int flags, bool as_file);
ssize_t shunt_plain_receive(int fd, struct msghdr *message, int flags, bool as_file);
/* The first message of a recvmmsg. */
ssize_t shunt_plain_receive_first(int fd, struct msghdr *message, int flags);
ssize_t shunt_plain_send(int fd, const struct msghdr *message, int flags, bool as_file);
ssize_t shunt_plain_send_file(int fd, int file, off_t *offset, size_t count);
/* As splice. Of the offsets, only whether each is NULL matters. */
ssize_t shunt_plain_splice(int from, const void *from_offset, int to, const void *to_offset, size_t count,
                           unsigned flags);
/* Stores an error that recvmmsg could not report, for the socket's next call. */
void shunt_plain_keep_error(int fd, int error);

/* As setsockopt, getsockopt, getsockname or getpeername, shutdown and ioctl. Each may return NOT_OURS. */
int shunt_plain_set_option(int fd, int level, int name, const void *value, socklen_t size);
int shunt_plain_get_option(int fd, int level, int name, void *value, socklen_t *size);
int shunt_plain_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size);
int shunt_plain_shut_down(int fd, int how);
int shunt_plain_ioctl(int fd, unsigned long request, void *argument);
/* As fcntl with F_SETFL. */
int shunt_plain_set_flags(int fd, int flags);

/* Which system call the program asked for. */
enum wait_call { BY_POLL, BY_PPOLL, BY_EPOLL_WAIT, BY_EPOLL_PWAIT, BY_EPOLL_PWAIT2 };

/* Time-outs are in nanoseconds; UINT64_MAX is none. `mask` may be NULL. */
int shunt_plain_poll(enum wait_call call, struct pollfd *fds, nfds_t count, uint64_t timeout, const sigset_t *mask);
/* Whether the face must carry out this select by shunt_plain_poll. May lower *limit, which the caller must use in both
 * cases. */
bool shunt_plain_selects(int *limit, fd_set *const sets[3]);
int shunt_plain_epoll_control(int set_fd, int operation, int fd, const struct epoll_event *event);
int shunt_plain_epoll_wait(enum wait_call call, int set_fd, struct epoll_event *events, int room, uint64_t timeout,
                           const sigset_t *mask);
