/* An output that is a folder. It is made as PATH.partial, which only a killed run leaves behind, with a journal of its
 * finished chunks so that the same run can take it up again. */
#ifndef IO_FOLDER_H
#define IO_FOLDER_H

#include "support.h"

/* Hashes of all that decides an output's values. */
typedef struct run_identity {
    uint64_t model, inputs, options;
} run_identity;

typedef struct journal_entry {
    int64_t chunk;
    uint64_t checksum;
} journal_entry;

/* Starts from zeros. */
typedef struct folder_draft {
    char *target, *path;
    int journal;       /* which also locks the folder */
    uint64_t position; /* in it */
    bool is_open, has_identity, resumes, is_kept;
} folder_draft;

/* With an identity, takes up what a killed run of it left, and refuses what another left unless it is to `restart`. */
fv_status folder_draft_create(folder_draft *draft, const char *path, const run_identity *identity, bool restart);
/* The entries of the killed run in turn, before any is added. False after the last. */
bool folder_draft_recall(folder_draft *draft, journal_entry *entry);
fv_status folder_draft_record(folder_draft *draft, const journal_entry *entry);
/* Replaces any folder at the path and returns once that is on the disk. */
fv_status folder_draft_commit(folder_draft *draft);
/* Removes the folder, unless it is to be kept. */
void folder_draft_destroy(folder_draft *draft);

bool is_empty_folder(const char *path);
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size);

#endif
