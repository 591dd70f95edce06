#include "recorder/probe/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    REMEMBERED_PAGES = 128,
    MAX_STRING = 32 << 10,
};

static _Thread_local uintptr_t readable_pages[REMEMBERED_PAGES];

/* For sandboxes that forbid process_vm_readv: a write to a pipe checks its source as well. */
static bool peek_through_pipe(char *to, const char *from, size_t size)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    while (size) {
        long written = syscall(SYS_write, ends[1], from, size);
        if (written <= 0 || syscall(SYS_read, ends[0], to, written) != written)
            break;
        to += written;
        from += written;
        size -= (size_t)written;
    }
    syscall(SYS_close, ends[0]);
    syscall(SYS_close, ends[1]);
    return size == 0;
}

bool peek_ordinary(void *to, const void *from, size_t size)
{
    struct iovec local = {to, size};
    struct iovec remote = {(void *)from, size};
    /* By number, so that a sanitizer in the job does not take this for the job's own read. */
    return syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1, &remote, 1, 0) ==
               (long)size ||
           ((errno == EPERM || errno == ENOSYS) && peek_through_pipe(to, from, size));
}

bool peek_many(const struct iovec *to, const struct iovec *from, size_t count)
{
    long total = 0;
    for (size_t i = 0; i < count; i++)
        total += (long)to[i].iov_len;
    if (syscall(SYS_process_vm_readv, syscall(SYS_gettid), to, count, from, count, 0) == total)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (!peek_ordinary(to[i].iov_base, from[i].iov_base, to[i].iov_len))
            return false;
    }
    return true;
}

bool peek_bulk(void *to, const void *from, size_t size)
{
    /* The first refuses memory that a driver has mapped, as pinned memory may be. */
    return peek_ordinary(to, from, size) || peek_through_pipe(to, from, size);
}

/* What lies beside an argument may be a sanitizer's red zone. */
__attribute__((no_sanitize("address"))) static void copy_unchecked(char *to, const char *from,
                                                                   size_t size)
{
    typedef uint32_t __attribute__((aligned(1), may_alias)) half;
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    size_t done = 0;
    for (; size - done >= sizeof(word); done += sizeof(word))
        *(word *)(to + done) = *(const volatile word *)(from + done);
    for (; size - done >= sizeof(half); done += sizeof(half))
        *(half *)(to + done) = *(const volatile half *)(from + done);
    for (; done < size; done++)
        to[done] = ((const volatile char *)from)[done];
}

bool peek(void *to, const void *from, size_t size)
{
    uintptr_t page = (uintptr_t)from / PAGE;
    uintptr_t *remembered = &readable_pages[page % REMEMBERED_PAGES];
    if (!size || !page)
        return !size;
    if (*remembered == page && size <= PAGE - (uintptr_t)from % PAGE) {
        copy_unchecked(to, from, size);
        return true;
    }
    if (!peek_bulk(to, from, size))
        return false;
    *remembered = page;
    return true;
}

long peek_length(const char *text, size_t limit)
{
    char piece[512];
    for (size_t length = 0; length < limit;) {
        size_t size = sizeof piece - (uintptr_t)(text + length) % sizeof piece;
        if (!text || !peek_bulk(piece, text + length, size))
            return -1;
        size_t used = strnlen(piece, size);
        length += used;
        if (used < size && length < limit)
            return (long)length;
    }
    return (long)limit;
}

char *peek_string(const char *text)
{
    long length = text ? peek_length(text, MAX_STRING) : -1;
    return length < 0 ? NULL : strndup(text, (size_t)length);
}
