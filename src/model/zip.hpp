// The zip archives in which PyTorch saves models.
#pragma once

#include <c10/core/Storage.h>
#include <caffe2/serialize/inline_container.h>

#include <fstream>

namespace ftorch {

class Zip {
 public:
  // Fails, with FTORCH_FILE_ERROR, for a file that is no such archive or that is damaged.
  explicit Zip(const std::string& path);

  bool has(const std::string& name) { return reader_->hasRecord(name); }
  std::vector<std::string> names() { return reader_->getAllRecords(); }
  c10::Storage read(const std::string& name);
  std::string read_text(const std::string& name);

 private:
  void check_record(std::ifstream& file, const std::string& name);

  std::optional<caffe2::serialize::PyTorchStreamReader> reader_;
};

}  // namespace ftorch
