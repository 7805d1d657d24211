type: recsys_assets.RecommenderComponent

attributes:
  name: games
  home: "{{ env.SHOPS_DATA }}/games"
  events: game_orders
  paths:
    events: "{{ env.SHOPS_DATA }}/shops.duckdb::game_orders"
  # These make it train in seconds. Leave them out for real work.
  settings:
    retrieval.epochs: 2
    retrieval.blend: false
    ranking.epochs: 1
    ranking.sampled_rows: 2000
    ranking.candidates: 20
    ranking.final_epochs: 1
    split.windows: 1
    list_length: 5
