#include "recorder/collector/cards.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "recorder/session.h"
#include "schema/api/nvml.h"
#include "schema/cards.h"

enum {
    MAX_CARDS = 64,
    MAX_USERS = 256,
    UUID_DIGITS = 32,
    LOOK_INTERVAL_MS = 100,
    LOOKS_PER_ECC_READING = 50,
    MAX_EVENTS_PER_LOOK = 64,
    LAST_LOOK_SECONDS = 3,
};

struct card {
    char uuid[UUID_DIGITS + 1];
    /* The thread's own. */
    void *device;
    bool has_ecc;
    uint64_t errors_before[2];
    struct text xids;
    /* Under the lock: what has not been written yet. */
    char *news[CARD_TOPIC_COUNT];
};

#define FIELD(name, ...) int (*name)(__VA_ARGS__);
static struct {
    NVML_FUNCTIONS(FIELD)
} nvml;

static struct {
    const char *library;
    uint64_t start_ns;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    struct card cards[MAX_CARDS];
    atomic_size_t count;
    atomic_bool wants_users, is_ending;
    _Atomic uint32_t doorbell;
    size_t opened;
    void *events;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void tell(struct card *card, enum card_topic topic, char *text)
{
    pthread_mutex_lock(&watch.lock);
    free(card->news[topic]);
    card->news[topic] = text;
    pthread_mutex_unlock(&watch.lock);
}

static bool start_nvml(void)
{
    void *library = dlopen(watch.library, RTLD_NOW | RTLD_LOCAL);
    bool is_whole = library;
#define FIND(name, ...) is_whole = is_whole && (*(void **)&nvml.name = dlsym(library, #name));
    NVML_FUNCTIONS(FIND)
    if (!is_whole || nvml.nvmlInit_v2() != 0)
        return false;
    if (nvml.nvmlEventSetCreate(&watch.events) != 0)
        watch.events = NULL;
    return true;
}

static bool read_errors(const struct card *card, uint64_t counts[2])
{
    return nvml.nvmlDeviceGetTotalEccErrors(card->device, NVML_ERRORS_CORRECTED,
                                            NVML_SINCE_DRIVER_LOAD, &counts[0]) == 0 &&
           nvml.nvmlDeviceGetTotalEccErrors(card->device, NVML_ERRORS_UNCORRECTED,
                                            NVML_SINCE_DRIVER_LOAD, &counts[1]) == 0;
}

static void open_card(struct card *card)
{
    char name[64];
    const char *uuid = card->uuid;
    snprintf(name, sizeof name, "GPU-%.8s-%.4s-%.4s-%.4s-%.12s", uuid, uuid + 8, uuid + 12,
             uuid + 16, uuid + 20);
    if (nvml.nvmlDeviceGetHandleByUUID(name, &card->device) != 0) {
        card->device = NULL;
        return;
    }
    card->has_ecc = read_errors(card, card->errors_before);
    if (watch.events &&
        nvml.nvmlDeviceRegisterEvents(card->device, NVML_EVENT_XID, watch.events) == 0)
        tell(card, CARD_XIDS, must_alloc(1, 1));
}

static void note_errors(struct card *card)
{
    uint64_t now[2];
    const uint64_t *before = card->errors_before;
    if (card->has_ecc && read_errors(card, now) && now[0] >= before[0] && now[1] >= before[1])
        tell(card, CARD_ECC,
             must_format("%" PRIu64 " %" PRIu64, now[0] - before[0], now[1] - before[1]));
}

/* Empty for a process that this one cannot see, as from inside a container. */
static void read_program_name(unsigned pid, char *name, size_t size)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u/comm", pid);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(name, (int)size, file))
        *name = '\0';
    name[strcspn(name, "\n")] = '\0';
    if (file)
        fclose(file);
}

static void note_users(struct card *card)
{
    struct nvml_process users[MAX_USERS];
    unsigned count = MAX_USERS;
    if (nvml.nvmlDeviceGetComputeRunningProcesses(card->device, &count, users) != 0)
        return;
    char *text = must_alloc(1, 1);
    for (unsigned i = 0; i < count && i < MAX_USERS; i++) {
        char name[32];
        read_program_name(users[i].pid, name, sizeof name);
        char *longer = must_format("%s%u %" PRIu64 " %s\n", text, users[i].pid,
                                   users[i].bytes == UINT64_MAX ? 0 : users[i].bytes, name);
        free(text);
        text = longer;
    }
    tell(card, CARD_USERS, text);
}

/* One fault can repeat its Xid many times, so each number is kept once, with its first time. */
static void note_xid(struct card *card, uint64_t xid)
{
    char start[32];
    snprintf(start, sizeof start, "\n%" PRIu64 " ", xid);
    const char *known = card->xids.characters;
    if (strstr(known, start) || strstr(known, start + 1) == known)
        return;
    text_add(&card->xids, "%s%" PRIu64 "\n", start + 1, monotonic_ns() - watch.start_ns);
    tell(card, CARD_XIDS, must_format("%s", known));
}

static void take_events(void)
{
    struct nvml_event event = {0};
    for (int i = 0; watch.events && i < MAX_EVENTS_PER_LOOK &&
                    nvml.nvmlEventSetWait(watch.events, &event, 0) == 0;
         i++) {
        for (struct card *card = watch.cards; card < watch.cards + watch.opened; card++) {
            if (card->device == event.device && event.type == NVML_EVENT_XID)
                note_xid(card, event.xid);
        }
    }
}

static void look(bool reads_errors)
{
    bool wants_users = atomic_exchange(&watch.wants_users, false);
    while (watch.opened < watch.count)
        open_card(&watch.cards[watch.opened++]);
    for (struct card *card = watch.cards; card < watch.cards + watch.opened; card++) {
        if (card->device && wants_users)
            note_users(card);
        if (card->device && reads_errors)
            note_errors(card);
    }
    take_events();
}

static void *keep_watch(void *unused)
{
    bool goes_on = start_nvml();
    for (unsigned looks = 1; goes_on; looks++) {
        uint32_t doorbell = watch.doorbell;
        goes_on = !watch.is_ending;
        look(!goes_on || looks % LOOKS_PER_ECC_READING == 0);
        if (goes_on)
            futex_wait(&watch.doorbell, doorbell, LOOK_INTERVAL_MS);
    }
    return unused;
}

void cards_prepare(const char *library, uint64_t start_ns)
{
    watch.library = library;
    watch.start_ns = start_ns;
}

void cards_watch(const char *uuid)
{
    for (size_t i = 0; i < watch.count; i++) {
        if (strcmp(watch.cards[i].uuid, uuid) == 0)
            return;
    }
    if (!watch.library || watch.count == MAX_CARDS || strlen(uuid) != UUID_DIGITS)
        return;
    memcpy(watch.cards[watch.count].uuid, uuid, UUID_DIGITS);
    if (!watch.count++)
        watch.has_thread = pthread_create(&watch.thread, NULL, keep_watch, NULL) == 0;
    futex_signal(&watch.doorbell);
}

void cards_count_users(void)
{
    watch.wants_users = true;
    futex_signal(&watch.doorbell);
}

void cards_flush(struct writer *writer)
{
    pthread_mutex_lock(&watch.lock);
    for (struct card *card = watch.cards; card < watch.cards + watch.count; card++) {
        for (enum card_topic topic = 0; topic < CARD_TOPIC_COUNT; topic++) {
            if (card->news[topic])
                writer_set_text(writer, card_key(card->uuid, topic).text, card->news[topic]);
            free(card->news[topic]);
            card->news[topic] = NULL;
        }
    }
    pthread_mutex_unlock(&watch.lock);
}

void cards_finish(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += LAST_LOOK_SECONDS;
    watch.is_ending = true;
    futex_signal(&watch.doorbell);
    if (watch.has_thread)
        pthread_timedjoin_np(watch.thread, NULL, &deadline);
}
