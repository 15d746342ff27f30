// Usage: threads messages|churn. Two threads that pass small messages, or replace objects at random.

#include <array>
#include <atomic>
#include <cstdio>
#include <future>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

struct Message {
    size_t number;
    std::string text;
};
using Batch = std::vector<std::unique_ptr<Message>>;

// A queue from one thread to one other.
class Queue {
public:
    void push(Batch batch) {
        while (pushed - popped == places.size()) std::this_thread::yield();
        places[pushed % places.size()] = std::move(batch);
        pushed++;
    }

    Batch pop() {
        while (pushed == popped) std::this_thread::yield();
        Batch batch = std::move(places[popped % places.size()]);
        popped++;
        return batch;
    }

private:
    std::array<Batch, 64> places;
    alignas(64) std::atomic<size_t> pushed{0};
    alignas(64) std::atomic<size_t> popped{0};
};

static size_t pass_messages() {
    constexpr size_t BATCHES = 150'000, BATCH = 64;
    Queue queue;
    auto producer = std::async(std::launch::async, [&] {
        for (size_t number = 0; number < BATCHES * BATCH;) {
            Batch batch(BATCH);
            for (auto &message : batch) {
                message.reset(new Message{number, std::string(16 + number % 100, 'm')});
                number++;
            }
            queue.push(std::move(batch));
        }
    });
    size_t sum = 0;
    for (size_t i = 0; i < BATCHES; i++) {
        for (auto &message : queue.pop()) sum += message->number + message->text.back();
    }
    return sum;
}

// Sizes run from 8 bytes to 4 KiB, and each doubling is as likely as the next.
static size_t churn(unsigned seed) {
    std::minstd_rand random(seed);
    std::vector<std::unique_ptr<char[]>> objects(20'000);
    size_t sum = 0;
    for (int i = 0; i < 10'000'000; i++) {
        auto &object = objects[random() % objects.size()];
        if (object) sum += object[0];
        size_t least = 8 << random() % 9;
        object.reset(new char[least + random() % least]);
        object[0] = char(i % 100);
    }
    return sum;
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    if (arguments[1] == std::string("messages")) {
        std::printf("%zu\n", pass_messages());
    } else {
        auto other = std::async(std::launch::async, churn, 1);
        size_t own = churn(2);
        std::printf("%zu %zu\n", own, other.get());
    }
}
