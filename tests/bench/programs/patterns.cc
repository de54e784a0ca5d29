#include <regex>

bool is_address(const std::string &text)
{
    return std::regex_match(text, std::regex("[a-z]+@[a-z.]+"));
}
