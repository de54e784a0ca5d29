/* A store's metadata.json, and the key of a file. */
#include "store/store.h"
#include "targets.h"

bool fuzz_metadata(struct bytes input)
{
    AUTO_FREE char *text = string_from(input);
    struct entry_state state;
    struct identity identity;

    if (identity_from_key(input, &identity)) {
        touch(identity_key(&identity).text);
        REQUIRE(identity_store_id(&identity).size <= BUILD_ID_MAX_SIZE);
    }
    if (!succeeded(entry_parse(text, &state)))
        return false;
    REQUIRE(!state.exists || strstr(text, rank_name(state.rank)));
    return state.exists;
}
