#include "base/proto.h"

#include <stdlib.h>

stw_status *stw_proto_pack(const ProtobufCMessage *message, stw_buffer *out) {
    STW_TRY(STW_RESERVE(out, protobuf_c_message_get_packed_size(message) + 1));
    out->count += protobuf_c_message_pack(message, out->items + out->count);
    return NULL;
}

static void *allocate(void *out_failed, size_t size) {
    void *memory = malloc(size);
    if (!memory) *(bool *)out_failed = true;
    return memory;
}

static void release(void *user, void *memory) {
    (void)user;
    free(memory);
}

stw_status *stw_proto_unpack(const ProtobufCMessageDescriptor *type, stw_bytes bytes,
                             ProtobufCMessage **out) {
    bool no_memory = false;
    ProtobufCAllocator allocator = {allocate, release, &no_memory};
    *out = protobuf_c_message_unpack(type, &allocator, bytes.size, (const uint8_t *)bytes.data);
    return !*out && no_memory ? stw_out_of_memory() : NULL;
}

void stw_proto_free(void *message) {
    if (message) protobuf_c_message_free_unpacked(message, NULL);
}
