/* Saved states. Serialized, a state is its content followed by a checksum. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

struct Snapshot {
    char token[TOKEN_SIZE];
    Progress progress;
    /* The owner's list, so that freeing an instance frees its states. Not serialized. */
    Snapshot *next, **link;
    unsigned char record[];
};

#define HEAD_SIZE offsetof(Snapshot, next)
#define CONTENT_SIZE (HEAD_SIZE + mbd_model.saved_size)
#define SERIALIZED_SIZE (CONTENT_SIZE + sizeof(uint64_t))

static bool is_own(const void *snapshot) {
    return snapshot && !strncmp(snapshot, mbd_model.token, TOKEN_SIZE);
}

static Status foreign(Instance *instance) {
    return fail(instance, "The state was not made by this FMU.");
}

static Snapshot *allocate(Instance *instance) {
    Snapshot *snapshot = calloc(1, sizeof(Snapshot) + mbd_model.saved_size);
    if (!snapshot) {
        fail(instance, "There is not enough memory for a state.");
        return NULL;
    }
    memcpy(snapshot->token, mbd_model.token, TOKEN_SIZE);
    snapshot->next = instance->snapshots;
    snapshot->link = &instance->snapshots;
    if (snapshot->next) snapshot->next->link = &snapshot->next;
    return instance->snapshots = snapshot;
}

Status save_snapshot(Instance *instance, void **handle) {
    REQUIRE_POINTERS(instance, handle);
    if (*handle && !is_own(*handle)) return foreign(instance);
    Snapshot *snapshot = *handle ? *handle : allocate(instance);
    if (!snapshot) return FAILED;
    snapshot->progress = instance->progress;
    memcpy(snapshot->record, instance->record, mbd_model.saved_size);
    *handle = snapshot;
    return OK;
}

Status restore_snapshot(Instance *instance, const void *handle) {
    if (!is_own(handle)) return foreign(instance);
    const Snapshot *snapshot = handle;
    bool converts = snapshot->progress.exchanging != instance->progress.exchanging;
    if (converts && (snapshot->progress.exchanging || !(snapshot->progress.mode & RUNNING)))
        return fail(instance, "A state cannot pass between Model Exchange and Co-Simulation, "
                              "except from a running Co-Simulation.");
    instance->progress = snapshot->progress;
    instance->progress.rates_current = false; /* scratch memory is not saved */
    memcpy(instance->record, snapshot->record, mbd_model.saved_size);
    find_ramps(instance);
    if (!converts) return OK;
    instance->progress.mode = CONTINUOUS;
    int64_t failure = probe_as_exchange(instance);
    return failure ? log_failure(instance, FAILED, failure) : OK;
}

Status free_snapshot(Instance *instance, void **handle) {
    if (!handle || !*handle) return OK;
    if (!is_own(*handle)) return foreign(instance);
    Snapshot *snapshot = *handle;
    *snapshot->link = snapshot->next;
    if (snapshot->next) snapshot->next->link = snapshot->link;
    free(snapshot);
    *handle = NULL;
    return OK;
}

Status serialized_size(Instance *instance, const void *handle, size_t *size) {
    REQUIRE_POINTERS(instance, size);
    if (!is_own(handle)) return foreign(instance);
    *size = SERIALIZED_SIZE;
    return OK;
}

/* FNV-1a. It finds damage; it is no defence against a forged state. */
static uint64_t checksum(const unsigned char *bytes) {
    uint64_t hash = 0xcbf29ce484222325u;
    for (size_t i = 0; i < CONTENT_SIZE; i++) hash = (hash ^ bytes[i]) * 0x100000001b3u;
    return hash;
}

Status serialize(Instance *instance, const void *handle, void *destination, size_t size) {
    REQUIRE_POINTERS(instance, destination);
    if (!is_own(handle)) return foreign(instance);
    if (size < SERIALIZED_SIZE)
        return fail(instance, "A serialized state needs %u bytes, not %u.",
                    (unsigned)SERIALIZED_SIZE, (unsigned)size);
    unsigned char *bytes = destination;
    memcpy(bytes, handle, HEAD_SIZE);
    memcpy(bytes + HEAD_SIZE, ((const Snapshot *)handle)->record, mbd_model.saved_size);
    uint64_t sum = checksum(bytes);
    memcpy(bytes + CONTENT_SIZE, &sum, sizeof sum);
    return OK;
}

Status deserialize(Instance *instance, const void *source, size_t size, void **handle) {
    REQUIRE_POINTERS(instance, source && handle);
    if (size >= TOKEN_SIZE && !is_own(source)) return foreign(instance);
    const unsigned char *bytes = source;
    uint64_t sum = 0;
    if (size >= SERIALIZED_SIZE) memcpy(&sum, bytes + CONTENT_SIZE, sizeof sum);
    if (size < SERIALIZED_SIZE || sum != checksum(bytes))
        return fail(instance, "The serialized state is damaged or cut short.");
    /* Importers may leave the handle uninitialized, so only one of this instance's is reused. */
    Snapshot *snapshot = instance->snapshots;
    while (snapshot && snapshot != *handle) snapshot = snapshot->next;
    if (!snapshot && !(snapshot = allocate(instance))) return FAILED;
    memcpy(snapshot, bytes, HEAD_SIZE);
    memcpy(snapshot->record, bytes + HEAD_SIZE, mbd_model.saved_size);
    *handle = snapshot;
    return OK;
}
