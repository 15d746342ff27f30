// A server in outline: one thread reads requests, workers keep them as sessions, and the reader sheds
// load while the process is over its memory limit. Linking with granule is all that `new` needs.
//
//     c++ -std=c++17 -O2 -pthread server.cpp $(pkg-config --cflags --libs granule)

#include <granule.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

constexpr size_t MiB = 1 << 20;
constexpr size_t LIMIT = 32 * MiB;
constexpr int REQUESTS = 200'000;

struct Request {
    int session;
    std::string body;
};

// Keeps the requests that it is sent, until it is destroyed.
class Worker {
public:
    ~Worker() {
        send(nullptr);
        thread.join();
    }

    void send(std::unique_ptr<Request> request) {
        std::lock_guard lock(mutex);
        inbox.push_back(std::move(request));
        has_mail.notify_one();
    }

private:
    std::unique_ptr<Request> receive() {
        std::unique_lock lock(mutex);
        has_mail.wait(lock, [&] { return !inbox.empty(); });
        auto request = std::move(inbox.front());
        inbox.pop_front();
        return request;
    }

    void serve() {
        std::unordered_map<int, std::string> sessions;
        while (auto request = receive()) sessions[request->session] = std::move(request->body);
    }

    std::mutex mutex;
    std::condition_variable has_mail;
    std::deque<std::unique_ptr<Request>> inbox;
    std::thread thread{&Worker::serve, this};
};

static void report(const char *when) {
    std::printf("%-14s %3zu MiB allocated, %3zu MiB committed\n", when,
                granule_allocated_bytes() / MiB, granule_stats().committed_bytes / MiB);
}

int main() {
    granule_set_soft_limit(LIMIT);
    int shed = 0;
    {
        std::vector<Worker> workers(2);
        for (int session = 0; session < REQUESTS; session++) {
            if (granule_over_limit()) {
                shed++;
                continue;
            }
            auto request = std::make_unique<Request>(Request{session, std::string(500, 'x')});
            workers[session % workers.size()].send(std::move(request));
        }
        report("under load:");
    }
    granule_trim();
    report("after a trim:");
    std::printf("shed %d of %d requests\n", shed, REQUESTS);
    return shed > 0 && !granule_over_limit() ? 0 : 1;
}
