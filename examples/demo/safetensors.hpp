#pragma once

#include <cube/cube.hpp>

#include <fstream>

namespace demo {

/// A file of named tensors: eight bytes that give the length of a JSON header, the header, the
/// data.
class Safetensors {
public:
  struct Entry {
    std::string name;
    std::string dtype;
    cube::Shape shape;
    /// Within the data.
    std::size_t begin;
    std::size_t end;
  };

  /// Reads and checks the header. Throws a `cube::Error` that says what is wrong with the file.
  explicit Safetensors(std::string path);

  /// In the order of the file.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

  template <class T>
  std::vector<T> read(const Entry& entry) {
    check_size(entry, sizeof(T));
    std::vector<T> values((entry.end - entry.begin) / sizeof(T));
    read_at(data_start_ + entry.begin, values.data(), entry.end - entry.begin);
    return values;
  }

private:
  [[noreturn]] void refuse(const std::string& cause) const;
  void read_at(std::size_t offset, void* to, std::size_t bytes);
  void parse(const std::string& header, std::size_t data_bytes);
  void check_size(const Entry& entry, std::size_t element_bytes) const;

  std::string path_;
  std::ifstream file_;
  std::size_t data_start_ = 0;
  std::vector<Entry> entries_;
};

/// `text` without control characters, so that a file cannot steer the terminal.
std::string printable(std::string_view text);

} // namespace demo
