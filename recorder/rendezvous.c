#include "recorder/rendezvous.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    CONNECT_SECONDS = 5,
    MAX_ANCESTORS = 1024,
};

bool process_find_mapping(pid_t pid, const char *part, struct job_name *found)
{
    char *line = NULL;
    size_t capacity = 0;
    const char *at = NULL;
    FILE *file = process_open_file(pid, "maps");
    while (file && !at && getline(&line, &capacity, file) > 0)
        at = strstr(line, part);
    if (at && found)
        snprintf(found->text, sizeof found->text, "%.*s", (int)strcspn(at, " \n"), at);
    bool is_found = at;
    free(line);
    if (file)
        fclose(file);
    return is_found;
}

pid_t job_first_process(pid_t pid)
{
    struct process_status status;
    for (int i = 0; i < MAX_ANCESTORS && process_read_status(pid, &status) && status.parent &&
                    process_find_mapping(status.parent, PROBE_FILE_NAME, NULL);
         i++)
        pid = status.parent;
    return pid;
}

struct job_name job_name_of(pid_t first_process)
{
    struct job_name name = {""};
    struct process_status status;
    if (process_read_status(first_process, &status))
        snprintf(name.text, sizeof name.text, JOB_NAME_PREFIX "%d-%llu", (int)first_process,
                 (unsigned long long)status.start_time);
    return name;
}

socklen_t control_address(const struct job_name *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s-%u", name->text,
                          (unsigned)geteuid());
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

pid_t control_peer(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    return is_known && peer.uid == geteuid() ? peer.pid : 0;
}

static void set_limit(int socket, int option, int seconds)
{
    setsockopt(socket, SOL_SOCKET, option, &(struct timeval){seconds, 0}, sizeof(struct timeval));
}

int control_connect(const struct job_name *name)
{
    struct sockaddr_un address;
    socklen_t size = control_address(name, &address);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -1;
    set_limit(connection, SO_SNDTIMEO, CONNECT_SECONDS);
    if (connect(connection, (struct sockaddr *)&address, size) == 0 && control_peer(connection))
        return connection;
    close(connection);
    return -1;
}

bool control_await(int socket, struct control_reply *reply, int seconds)
{
    ssize_t size;
    set_limit(socket, SO_RCVTIMEO, seconds);
    do
        size = recv(socket, reply, sizeof *reply, 0);
    while (size < 0 && errno == EINTR);
    return size == sizeof *reply && reply->version == CONTROL_VERSION;
}

bool control_ask(int socket, struct control_request *request, struct control_reply *reply,
                 int seconds)
{
    request->version = CONTROL_VERSION;
    return send(socket, request, sizeof *request, MSG_NOSIGNAL) == sizeof *request &&
           control_await(socket, reply, seconds);
}
