# A Rails application that renders a page of a shop. `ruby shop.ru` keeps asking it for that; puma can serve it too.
require "action_controller/railtie"

class Shop < Rails::Application
  config.eager_load = config.cache_classes = true
  config.logger = Logger.new(nil)
  config.secret_key_base = "shop"
  config.hosts.clear
end

Shop.initialize!
Shop.routes.draw { resources :items }

class ItemsController < ActionController::Base
  PAGE = <<~ERB
    <% @items.each do |item| %>
      <%= content_tag(:li) { link_to(item[:name].titleize, url_for(id: item[:id])) + number_to_currency(item[:price]) } %>
    <% end %>
  ERB

  def index
    @items = Array.new(50) { |id| { id:, name: "item_number_#{id}", price: id * 1.25 } }
    render inline: PAGE
  end
end

if $PROGRAM_NAME == __FILE__
  trap(:TERM, "SYSTEM_DEFAULT")
  client = Rack::MockRequest.new(Rails.application)
  loop { client.get("/items").ok? or abort "the page failed" }
end
run Rails.application
