// Runs the Verilog, as Verilator compiles it, cycle by cycle against a model of the board's DDR.
//
//     engine_test DATA_FOLDER
//
// The first stored frame is run layer by layer, and each layer's checksum compared with the integer reference's: a
// small fault can be rounded away before the outputs. Then every frame is run whole, as on the board, and timed.

#include <cstring>
#include <deque>
#include <memory>

#include "Vengine.h"
#include "testbench.h"

using testbench::fail;

namespace {

constexpr uint64_t WORD = 16, PAGE = 4096, MAX_BURST = 16;
constexpr uint64_t CYCLES_PER_MS = {{ clock_hz // 1000 }};
// The model of DDR. All ports together move two words in a cycle, a third of the peak of the board's DDR4-2400.
constexpr uint64_t READ_LATENCY = 64, WRITE_LATENCY = 48, OUTSTANDING = 8, WORDS_PER_CYCLE = 2;
constexpr uint64_t REFRESH_EVERY = 1560, REFRESH_TAKES = 70;  // 350 ns in each 7.8 us
constexpr uint64_t PATIENCE = 1 << 27;                        // cycles without a word on any port

// Above 4 GiB, and not on a burst's boundary.
constexpr uint64_t base_of(size_t buffer) { return (8 + buffer) * (uint64_t(1) << 32) + 5 * WORD; }

struct Burst {
    char *data;
    uint64_t words, due;
};

// The pins of one direction's address channel.
struct Request {
    CData &valid, &ready;
    QData &address;
    CData &length, &size, &kind;

    Burst burst(testbench::Bytes &buffer, uint64_t base, uint64_t due) const {
        const uint64_t words = length + 1u, offset = address - base;
        if (size != 4 || kind != 1 || address % WORD || words > MAX_BURST) fail("a burst of the wrong form");
        if (address % PAGE + words * WORD > PAGE) fail("a burst crosses 4 KiB");
        if (offset > buffer.size() || offset + words * WORD > buffer.size()) fail("a burst outside its buffer");
        return {buffer.data() + offset, words, due};
    }
};

struct ReadPort {
    Request request;
    CData &valid, &ready, &last;
    VlWide<4> &data;
    std::deque<Burst> bursts;
};

#define REQUEST(p) {top.p##valid, top.p##ready, top.p##addr, top.p##len, top.p##size, top.p##burst}
#define READ_PORT(p) {REQUEST(p##_ar), top.p##_rvalid, top.p##_rready, top.p##_rlast, top.p##_rdata, {}}

class Board {
public:
    Board() {
        top.s_axi_control_awvalid = top.s_axi_control_wvalid = top.s_axi_control_arvalid = 0;
        top.m_axi_gmem2_bvalid = top.m_axi_gmem2_wready = write_request.ready = 0;
        for (ReadPort &port : reads) port.valid = port.request.ready = 0;
        top.ap_rst_n = 0;
        for (int n = 0; n < 16; ++n) clock();
        top.ap_rst_n = top.s_axi_control_bready = top.s_axi_control_rready = 1;
        top.s_axi_control_wstrb = 0xF;
    }

    // As XRT does it. Returns the cycles from the start to the end.
    uint64_t launch(testbench::Arguments &arguments, uint32_t first, uint32_t count) {
        given = &arguments;
{% for offset in buffers.values() %}
        set({{ "0x%02X" % offset }}, uint32_t(base_of({{ loop.index0 }}))), set({{ "0x%02X" % (offset + 4) }}, uint32_t(base_of({{ loop.index0 }}) >> 32));
{% endfor %}
{% for name, offset in scalars.items() %}
        set({{ "0x%02X" % offset }}, {{ name }});
{% endfor %}
        const uint64_t start = moved = now;
        set(0x00, 1);
        while (!(get(0x00) & 2)) {
            if (now - moved > PATIENCE) fail("the engine hangs");
        }
        if (!writes.empty() || !responses.empty()) fail("the engine is done before its writes are");
        return now - start;
    }

private:
    Vengine top;
    ReadPort reads[3] = {READ_PORT(m_axi_gmem0), READ_PORT(m_axi_gmem1), READ_PORT(m_axi_gmem2)};
    Request write_request = REQUEST(m_axi_gmem2_aw);
    std::deque<Burst> writes;
    // A write shows in memory only with its response, which is the latest that AXI allows.
    std::deque<std::pair<Burst, testbench::Bytes>> responses;
    testbench::Bytes written;
    testbench::Arguments *given = nullptr;
    uint64_t now = 0, moved = 0;

    void clock() {
        top.ap_clk = 0, top.eval();
        top.ap_clk = 1, top.eval();
    }

    // No pin of the engine depends on another without a register between, so each shows what the next edge will see.
    void cycle() {
        uint64_t room = ++now % REFRESH_EVERY < REFRESH_TAKES ? 0 : WORDS_PER_CYCLE;
        top.m_axi_gmem2_bvalid = !responses.empty() && responses.front().first.due <= now;
        if (top.m_axi_gmem2_bvalid && top.m_axi_gmem2_bready) {
            std::copy(responses.front().second.begin(), responses.front().second.end(), responses.front().first.data);
            responses.pop_front();
        }
        for (size_t turn = 0; turn < 4; ++turn) {
            const size_t port = (now + turn) % 4;
            if (port < 3 ? serve_read(port, room) : serve_write(room)) --room, moved = now;
        }
        clock();
    }

    bool serve_read(size_t index, bool room) {
        ReadPort &port = reads[index];
        if ((port.request.ready = port.bursts.size() < OUTSTANDING) && port.request.valid) {
            port.bursts.push_back(port.request.burst(given->buffers[index], base_of(index), now + READ_LATENCY));
        }
        if (!(port.valid = room && !port.bursts.empty() && port.bursts.front().due <= now)) return false;
        if (!port.ready) fail("the engine holds up a read that it asked for");
        Burst &burst = port.bursts.front();
        std::memcpy(port.data.data(), burst.data, WORD);
        burst.data += WORD;
        if ((port.last = !--burst.words)) port.bursts.pop_front();
        return true;
    }

    bool serve_write(bool room) {
        if ((write_request.ready = writes.size() + responses.size() < OUTSTANDING) && write_request.valid) {
            writes.push_back(write_request.burst(given->buffers[2], base_of(2), 0));
        }
        if (!(top.m_axi_gmem2_wready = room && !writes.empty()) || !top.m_axi_gmem2_wvalid) return false;
        const char *word = reinterpret_cast<const char *>(top.m_axi_gmem2_wdata.data());
        written.insert(written.end(), word, word + WORD);
        const bool last = written.size() == writes.front().words * WORD;
        if (last != top.m_axi_gmem2_wlast || top.m_axi_gmem2_wstrb != 0xFFFF) fail("a write of the wrong form");
        if (last) {
            writes.front().due = now + WRITE_LATENCY;
            responses.emplace_back(writes.front(), written);
            writes.pop_front(), written.clear();
        }
        return true;
    }

    void send(CData &valid, const CData &ready) {
        for (valid = 1; !ready;) cycle();
        cycle(), valid = 0;
    }

    void set(uint32_t offset, uint32_t value) {
        top.s_axi_control_awaddr = offset, top.s_axi_control_wdata = value;
        send(top.s_axi_control_awvalid, top.s_axi_control_awready);
        send(top.s_axi_control_wvalid, top.s_axi_control_wready);
    }

    uint32_t get(uint32_t offset) {
        top.s_axi_control_araddr = offset;
        send(top.s_axi_control_arvalid, top.s_axi_control_arready);
        while (!top.s_axi_control_rvalid) cycle();
        return top.s_axi_control_rdata;
    }
};

// zlib's CRC-32 of a map, channel by channel.
uint32_t checksum(const char *words, size_t channels, size_t pixels) {
    uint32_t crc = ~0u;
    for (size_t channel = 0; channel < channels; ++channel) {
        for (size_t pixel = 0; pixel < pixels; ++pixel) {
            crc ^= uint8_t(words[(channel / WORD * pixels + pixel) * WORD + channel % WORD]);
            for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
        }
    }
    return ~crc;
}

std::unique_ptr<Board> board;
std::string folder;
int frames = 0;

// A line of engine_layers.txt is a layer's first row and count of rows, its map's address, channels and pixels, and
// the checksum. The arguments are a copy, so the frame's input stays for the whole run.
void check_layers(testbench::Arguments given) {
    std::ifstream file(folder + "/engine_layers.txt");
    if (!file) fail("cannot read engine_layers.txt");
    size_t layer = 0, address, channels, pixels;
    for (uint32_t first, count, crc; file >> first >> count >> address >> channels >> pixels >> crc; ++layer) {
        board->launch(given, first, count);
        if (checksum(&given.buffers[2].at(address * WORD), channels, pixels) != crc) {
            std::printf("FAIL: layer %zu differs from the integer reference\n", layer);
            std::exit(1);
        }
    }
    std::printf("all %zu layers of frame 1 equal the integer reference\n", layer);
}

}  // namespace

int main(int argc, char **argv) {
    if (argc != 2) fail("give the data folder");
    folder = argv[1];
    // Whatever has no reset starts with arbitrary bits.
    Verilated::randReset(2), Verilated::randSeed(1);
    board = std::make_unique<Board>();
    const int status = testbench::replay(folder, "engine", [](testbench::Arguments &given) {
        if (!frames++) check_layers(given);
        const uint64_t cycles = board->launch(given, given.scalar(0), given.scalar(1));
        std::printf("frame %d: %llu cycles, %.3f ms (simulated)\n", frames, (unsigned long long)cycles, double(cycles) / CYCLES_PER_MS);
    });
    board.reset();
    return status;
}
