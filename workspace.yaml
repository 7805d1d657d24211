load_from:
  - python_module:
      module_name: recsys_assets.definitions
      working_directory: .
